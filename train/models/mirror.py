"""Which way is up in the data, and a body's mirror image."""

import torch
from torch import Tensor, nn

from ...cache import Skeleton


def body_axes(skeleton: Skeleton, poses: Tensor) -> tuple[int, int]:
    """The vertical axis and the horizontal one that most often runs from left to right, from (poses, joints, 3).

    The mean pose is longest along the vertical, whichever way people face.
    """
    mean = poses.mean(dim=0)
    up = int(mean.std(dim=0).argmax())
    widths = (mean - mean[twins(skeleton)]).abs().sum(dim=0)
    return up, max((axis for axis in range(3) if axis != up), key=lambda axis: float(widths[axis]))


def twins(skeleton: Skeleton) -> list[int]:
    """For each joint, that of the other side, or itself."""
    other = {a: b for pair in skeleton.pairs for a, b in (pair, pair[::-1])}
    return [skeleton.index(other.get(joint, joint)) for joint in skeleton.joints]


class Mirror(nn.Module):
    """(batch, frames, joints, 3), reflected in the plane where the axis `across` is 0, with the sides exchanged."""

    twins: Tensor
    signs: Tensor

    def __init__(self, skeleton: Skeleton) -> None:
        super().__init__()
        self.register_buffer("twins", torch.tensor(twins(skeleton)), persistent=False)
        self.register_buffer("signs", torch.ones(3))

    def set_axis(self, across: int) -> None:
        self.signs.fill_(1)[across] = -1

    def forward(self, poses: Tensor) -> Tensor:
        return poses.index_select(2, self.twins) * self.signs
