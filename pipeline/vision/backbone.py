"""A frozen timm model that turns RGB bytes into one pooled vector."""

import hashlib
from typing import Any

import torch
from torch import Tensor, nn

from posecast.core.errors import PosecastError

from .weights import downloaded_backbone, import_timm


class Backbone(nn.Module):
    """Maps (batch, height, width, 3) uint8 to (batch, features), normalised as the weights expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, weights: str, input_px: int) -> None:
        super().__init__()
        try:
            model = _load(name, weights or downloaded_backbone(name))
        except Exception as error:  # the hub, the network and the file formats each raise their own
            raise PosecastError(
                f"cannot load the weights of {name} ({type(error).__name__}: {str(error)[:200]}). On a machine "
                f"with network, run `posecast fetch ntu --backbone {name}`; or give --backbone-weights FILE."
            ) from error
        self.model, self.weights_sha256 = model, _sha256(model)
        # With num_classes=0, timm silently leaves layers that the file lacks random. Two loads then differ.
        if weights and _sha256(_load(name, weights)) != self.weights_sha256:
            raise PosecastError(f"{weights} lacks weights of {name}: give --backbone the timm model it was saved from")
        config = import_timm().data.resolve_model_data_config(self.model)
        fixed = model.pretrained_cfg.get("fixed_input_size")
        height, width = config["input_size"][1:] if fixed else (input_px, input_px)
        self.size = (width, height)
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(config["std"]).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return self.model((images.permute(0, 3, 1, 2).float() - self.mean) / self.deviation)


def _load(name: str, file: str | None) -> Any:
    overlay = {"file": file, "custom_load": False} if file else None
    return import_timm().create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay)


def _sha256(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()
