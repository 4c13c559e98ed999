"""What the graph convolutional networks share: the image gate's options, the fast paths, and the tanh trunk."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from posecast.cache.manifest import Traits
from posecast.core.errors import SettingsError
from posecast.train.runtime.hardware import has_bfloat16, keep_freed_memory
from posecast.train.settings import TrainSettings

from .layers.gate import ImageGate
from .layers.graph import Block, Layer
from .model import Model, Values, distances

# Below this many activations in a pass over the data, loading the compiled kernels takes longer than they save.
MIN_ACTIVATIONS = 100_000_000


@dataclass(frozen=True, kw_only=True)
class GCNOptions:
    dropout: float = 0.2
    iaa: str | None = None
    iaa_layers: int = 2

    def __post_init__(self) -> None:
        if self.iaa_layers != GCNOptions.iaa_layers and not self.iaa:
            raise SettingsError("--iaa-layers needs --iaa p1, p2 or p3")


class GCN(Model):
    @classmethod
    def has_images(cls, settings: TrainSettings, options: Values) -> bool:
        return bool(options["iaa"])

    def hidden_layers(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, Block)]

    def accelerate(self, device: torch.device, windows: int, precision: str) -> str:
        """Only the residual blocks and the gate multiply in bfloat16, and the weights stay float32.

        bfloat16 resolves 4 mm at 1 m, which is too coarse for positions, cosine coefficients and the loss.
        """
        if precision == "auto":
            precision = "bfloat16" if has_bfloat16(device) else "float32"
        for module in self.modules():
            if precision == "bfloat16" and isinstance(module, Block | ImageGate):
                # Cached casts would outlive a CUDA graph's capture.
                lowered = torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
                module.forward = lowered(module.forward)  # type: ignore[method-assign]
        layers = [module for module in self.modules() if isinstance(module, Layer)]
        if device.type != "cpu" or windows * sum(layer.size for layer in layers) < MIN_ACTIVATIONS:
            return precision
        keep_freed_memory()
        for layer in layers:
            layer.compiled = True
        return f"{precision}, compiled layers"


class Trunk(nn.Module):
    """Residual blocks, with the image gate before them, halfway or after them."""

    def __init__(self, options: GCNOptions, count: int, nodes: int, width: int, image_size: int) -> None:
        super().__init__()
        blocks = [Block(nodes, width, nn.Tanh, options.dropout) for _ in range(count)]
        self.first, self.second = nn.Sequential(*blocks[: count // 2]), nn.Sequential(*blocks[count // 2 :])
        self.gate = ImageGate(options.iaa, options.iaa_layers, nodes, width, image_size)

    def forward(self, h: Tensor, image: Tensor | None) -> Tensor:
        h = self.first(self.gate("p1", h, image))
        h = self.second(self.gate("p2", h, image))
        return self.gate("p3", h, image)


class TanhGCN(GCN):
    """Traj-GCN, TIM and IRB output both observed and future frames, and their loss covers both."""

    clip_norm = 1.0

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        published = {"batch_size": 16, "epochs": 50, "dropout": 0.5, "learning_rate": 5e-4, "schedule": "decay"}
        return published if traits.published_recipes else {}

    def window(self, observed: Tensor, image: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        return self.window(observed, image)[:, self.observed :]

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        window = self.window(poses[:, : self.observed], image)
        return distances(window, poses).mean(), window[:, self.observed :]
