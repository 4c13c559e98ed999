"""The trunk and the recipe that Traj-GCN, TIM and IRB share."""

from typing import Any

from torch import Tensor, nn

from posecast.train.settings import TrainSettings

from .layers.gate import ImageGate
from .layers.graph import Block
from .model import Model, distances


class Trunk(nn.Module):
    """Residual blocks, with the image gate before them, halfway or after them."""

    def __init__(self, settings: TrainSettings, nodes: int, width: int, image_size: int) -> None:
        super().__init__()
        count = settings.blocks or 12
        blocks = [Block(nodes, width, nn.Tanh, settings.dropout) for _ in range(count)]
        self.first, self.second = nn.Sequential(*blocks[: count // 2]), nn.Sequential(*blocks[count // 2 :])
        self.gate = ImageGate(settings, dict.fromkeys(("p1", "p2", "p3"), (nodes, width)), image_size)

    def forward(self, h: Tensor, image: Tensor | None) -> Tensor:
        h = self.first(self.gate("p1", h, image))
        h = self.second(self.gate("p2", h, image))
        return self.gate("p3", h, image)


class TanhGCN(Model):
    """Subclasses give whole windows, and are trained on the observed frames too."""

    clip_norm = 1.0

    @staticmethod
    def published(observed: int, future: int) -> dict[str, Any]:
        return {"batch_size": 16, "epochs": 50, "dropout": 0.5, "learning_rate": 5e-4, "schedule": "decay"}

    def window(self, observed: Tensor, image: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        return self.window(observed, image)[:, self.observed :]

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        window = self.window(poses[:, : self.observed], image)
        return distances(window, poses).mean(), window[:, self.observed :]
