"""Which way is up in the data, and a body's mirror image."""

import torch
from torch import Tensor, nn

from posecast.motion.skeleton import Skeleton


def body_axes(skeleton: Skeleton, poses: Tensor) -> tuple[int, int]:
    """The vertical axis and the horizontal one that most often runs from left to right, from (poses, joints, 3).

    The vertical is the other one along which the mean pose is longest, whichever way people face.
    """
    axes = poses.mean(dim=0).std(dim=0).argsort(descending=True).tolist()
    widths = (poses - poses[:, twins(skeleton)]).abs().mean(dim=(0, 1))
    axes.remove(across := int(widths.argmax()) if skeleton.pairs else axes[1])
    return axes[0], across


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
