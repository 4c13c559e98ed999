"""A frozen timm model that turns RGB bytes into one pooled vector."""

import hashlib
from typing import Any

import timm
import torch
from timm.data.config import resolve_model_data_config
from torch import Tensor, nn

from ...cache import PosecastError
from ...cache.errors import SettingsError


def full_name(backbone: str) -> str:
    """`efficientnet_b3` as `efficientnet_b3.ra2_in1k`: timm's default weights may change, a tag's do not."""
    try:
        config = timm.models.get_pretrained_cfg(backbone, allow_unregistered=False)
    except RuntimeError as error:
        raise SettingsError(f"--backbone {backbone} is not in timm.list_pretrained(): {error}") from None
    assert config is not None
    return f"{config.architecture}.{config.tag}" if config.tag else backbone


class Backbone(nn.Module):
    """(batch, height, width, 3) uint8 to (batch, features), normalised as the weights expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, weights: str, input_px: int) -> None:
        super().__init__()
        try:
            overlay = {"file": weights, "custom_load": False} if weights else None
            model: Any = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay)
        except Exception as error:  # the hub, the network and the file formats each raise their own
            raise PosecastError(
                f"cannot load the weights of {name} ({type(error).__name__}: {str(error)[:200]}). On a machine "
                f"with network, run `posecast fetch ntu --backbone {name}`; or give --backbone-weights FILE."
            ) from error
        self.model = model
        config = resolve_model_data_config(self.model)
        fixed = model.pretrained_cfg.get("fixed_input_size")
        height, width = config["input_size"][1:] if fixed else (input_px, input_px)
        self.size = (width, height)
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(config["std"]).view(3, 1, 1))
        digest = hashlib.sha256()
        for tensor in self.model.state_dict().values():
            digest.update(tensor.numpy().tobytes())
        self.weights_sha256 = digest.hexdigest()

    def forward(self, images: Tensor) -> Tensor:
        return self.model((images.permute(0, 3, 1, 2).float() - self.mean) / self.deviation)
