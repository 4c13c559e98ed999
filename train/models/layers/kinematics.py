"""The joint mixer's layers that treat the body as a tree of rigid bones. `last` is a pose, (batch, joints, 3)."""

import torch
from torch import Tensor, nn

from posecast.motion.skeleton import Skeleton

from .graph import mix_nodes
from .mixing import zero_linear

BODY_MM = 500  # a typical distance of a joint from the centre
ANGLE_UNIT = 0.15  # radians
INITIAL_CORRECTION = 0.5  # the share of a bone's error in length that is corrected before training


class Kinematic(nn.Module):
    to_bones: Tensor
    down_the_tree: Tensor

    def __init__(self, skeleton: Skeleton) -> None:
        super().__init__()
        to_bones = torch.from_numpy(skeleton.bone_matrix)
        self.register_buffer("to_bones", to_bones, persistent=False)
        # This matrix adds to each joint's row the rows of all its ancestors.
        self.register_buffer("down_the_tree", to_bones.inverse().round(), persistent=False)


class Rotations(Kinematic):
    """Motion as rotation: the past turning of groups of joints, and the future turning of each bone."""

    def __init__(self, skeleton: Skeleton, width: int, functions: int) -> None:
        super().__init__(skeleton)
        joints = len(skeleton.joints)
        self.groups = nn.Parameter(torch.full((joints, joints), 1 / joints))
        self.angles = zero_linear(width, 3 * functions)

    def shared_steps(self, last: Tensor, steps: Tensor) -> Tensor:
        """Return the steps that each joint would take if it turned about the centre with a learned group of joints."""
        arm = last[:, :, None] / BODY_MM
        angular = mix_nodes(self.groups, _cross(arm, steps))
        return -_cross(arm, angular)

    def displacements(self, last: Tensor, angles: Tensor) -> Tensor:
        """Return, to first order, how the joints move when each bone turns by `angles` with all bones below it."""
        turned = mix_nodes(self.down_the_tree, ANGLE_UNIT * angles)
        return mix_nodes(self.down_the_tree, -_cross(mix_nodes(self.to_bones, last)[:, :, None], turned))


class BoneLengths(Kinematic):
    """Moves forecast joints, by learned amounts, so that the bones come nearer to their lengths in the last pose."""

    def __init__(self, skeleton: Skeleton, future: int) -> None:
        super().__init__(skeleton)
        self.by_frame = nn.Parameter(torch.ones(future, 1))
        self.by_joint = nn.Parameter(INITIAL_CORRECTION * self.down_the_tree)

    def forward(self, last: Tensor, future: Tensor) -> Tensor:
        """`future` is (batch, frames, joints, 3), and so is the result."""
        has_parent = self.to_bones.sum(dim=1, keepdim=True) == 0
        to_bones = self.to_bones * has_parent
        bones = mix_nodes(to_bones, future.transpose(1, 2).flatten(2)).unflatten(2, (-1, 3))
        wanted = _length(mix_nodes(to_bones, last))[:, :, None]
        errors = bones * ((wanted / _length(bones) - 1) * self.by_frame)
        return future + mix_nodes(self.by_joint, errors.flatten(2)).unflatten(2, (-1, 3)).transpose(1, 2)


def _cross(vector: Tensor, vectors: Tensor) -> Tensor:
    """Return the cross products of `vector` (batch, joints, 1, 3) with `vectors` (batch, joints, 3 * count)."""
    vectors = vectors.unflatten(2, (-1, 3))
    return torch.linalg.cross(vector.expand_as(vectors), vectors).flatten(2)


def _length(vectors: Tensor) -> Tensor:
    """Return lengths that are at least 1 mm, so that a bone of no length has a gradient."""
    return (vectors.square().sum(dim=-1, keepdim=True) + 1).sqrt()
