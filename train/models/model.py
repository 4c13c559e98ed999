"""What the trainer asks of a model. Poses are (batch, frames, joints, 3), in millimetres."""

from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from posecast.motion.skeleton import Skeleton
from posecast.train.settings import TrainSettings


def distances(forecast: Tensor, truth: Tensor) -> Tensor:
    """Euclidean, over the last axis. The gradient at distance 0 is 0."""
    return torch.linalg.vector_norm(forecast - truth, dim=-1)


class Model(nn.Module):
    """Subclasses implement `forward`, and `loss` if they are trained on more than the forecast."""

    options: ClassVar[tuple[str, ...]] = ()  # those of `settings.MODEL_OPTIONS` that it has
    decoupled_decay: ClassVar[bool] = False  # AdamW on its matrices, in place of an L2 penalty on everything
    clip_norm: ClassVar[float | None] = None  # of the gradient
    loss_unit_mm: ClassVar[float] = 1  # the unit in which its loss is differentiated
    rolls_out: ClassVar[bool] = False  # whether the same weights forecast any number of frames

    def __init__(self, settings: TrainSettings, skeleton: Skeleton, image_size: int = 0) -> None:
        super().__init__()
        assert settings.observed and settings.future
        self.observed, self.future = settings.observed, settings.future
        self.skeleton = skeleton
        self.nodes = 3 * len(skeleton.joints)  # a node is one coordinate of one joint

    @staticmethod
    def published(observed: int, future: int) -> dict[str, Any]:
        """Its authors' settings for Human3.6M."""
        return {}

    def calibrate(self, batches: Iterable[Tensor]) -> None:
        """See the training windows, or an even sample of them, before the first step."""

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        """The future poses."""
        raise NotImplementedError

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The loss on whole windows, and the forecast that it came from."""
        forecast = self(poses[:, : self.observed], image)
        return distances(forecast, poses[:, self.observed :]).mean(), forecast
