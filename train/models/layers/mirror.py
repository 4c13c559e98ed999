"""A body's mirror image."""

import torch
from torch import Tensor, nn

from posecast.motion.skeleton import Skeleton


class Mirror(nn.Module):
    """Reflects (batch, frames, joints, 3) along one axis, and exchanges left and right."""

    order: Tensor
    signs: Tensor

    def __init__(self, skeleton: Skeleton) -> None:
        super().__init__()
        self.register_buffer("order", torch.tensor(skeleton.mirror_order), persistent=False)
        self.register_buffer("signs", torch.ones(3))

    def set_axis(self, across: int) -> None:
        self.signs.fill_(1)[across] = -1

    def forward(self, poses: Tensor) -> Tensor:
        return poses.index_select(2, self.order) * self.signs
