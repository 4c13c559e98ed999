"""Joint names, their tree, and the groups that make coarser skeletons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posecast.core.errors import PosecastError

Scale = Mapping[str, Sequence[str]]

# The names of roots that no tracker gives. Such a joint is the last of its skeleton, and is computed from the others.
HIPS_MIDPOINT, MARKER_MEAN = "hips_midpoint", "marker_mean"


@dataclass(frozen=True, kw_only=True)
class Skeleton:
    """A tree of named joints.

    `parents` holds an index for each joint, -1 at the top. `root` is the joint that windows are centred on,
    or None if they are not.
    Each of `scales` maps a coarse joint to the joints of the previous scale that it averages.
    """

    joints: Sequence[str]
    parents: Sequence[int]
    root: str | None
    pairs: Sequence[Sequence[str]] = field(default_factory=list)  # left and right
    scales: Sequence[Scale] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(set(self.joints)) != len(self.joints):
            raise PosecastError("two joints of the skeleton have the same name: give each its own")
        if len(self.parents) != len(self.joints):
            raise PosecastError(f"{len(self.joints)} joints have {len(self.parents)} parents: give one for each joint")
        for start, name in enumerate(self.joints):
            joint = start
            for _ in self.joints:
                if 0 <= joint < len(self.joints):
                    joint = self.parents[joint]
            if joint != -1:
                raise PosecastError(f"the parents of joint {name!r} do not lead to a top joint")
        for named in [self.root, *(joint for pair in self.pairs for joint in pair)]:
            if named is not None:
                self.index(named)
        sizes = [len(self.joints), *map(len, self.scales)]
        if any(coarse >= fine for fine, coarse in pairwise(sizes)):
            raise PosecastError("each scale of groups must have fewer joints than the one before")
        self.pooling()

    def index(self, joint: str) -> int:
        if joint not in self.joints:
            raise PosecastError(f"no joint is named {joint!r}; there are: {', '.join(self.joints)}")
        return self.joints.index(joint)

    @property
    def root_index(self) -> int:
        assert self.root is not None
        return self.index(self.root)

    @property
    def bones(self) -> NDArray[np.intp]:
        """Each joint that has a parent, with that parent, as (bones, 2)."""
        return np.array([pair for pair in enumerate(self.parents) if pair[1] >= 0], np.intp).reshape(-1, 2)

    @property
    def bone_matrix(self) -> NDArray[np.float32]:
        """The matrix from joints to the bones that end in them. A joint without a parent keeps its position."""
        matrix = np.eye(len(self.joints), dtype=np.float32)
        matrix[*self.bones.T] = -1
        return matrix

    @property
    def mirror_order(self) -> NDArray[np.intp]:
        """The order of joints that swaps left and right."""
        order = np.arange(len(self.joints))
        for left, right in self.pairs:
            order[[self.index(left), self.index(right)]] = self.index(right), self.index(left)
        return order

    def bone_lengths(self, poses: NDArray[Any]) -> NDArray[Any]:
        """Return the length of each bone, as (..., bones), in `poses` (..., joints, 3)."""
        joints, parents = self.bones.T
        return np.linalg.norm(poses[..., joints, :] - poses[..., parents, :], axis=-1)

    def centre(self, poses: Any, frame: int) -> Any:
        """Shift `poses` (windows, frames, joints, 3) in place, so that each window's root is at 0 in frame `frame`."""
        if self.root is not None and len(poses):
            # The origin is expanded to a whole pose first: broadcasting over joints takes several times as long.
            poses -= 0 * poses[:, :1] + self.origin(poses, frame)
        return poses

    def origin(self, poses: Any, frame: int) -> Any:
        """Return the position of each window's root in frame `frame`, as (windows, 1, 1, 3)."""
        return poses[:, None, None, frame, self.root_index]

    def keep(self, joints: Sequence[str], scales: Sequence[Scale] = ()) -> "Skeleton":
        """Return the skeleton of only `joints`, in their order, each hanging from its nearest kept ancestor."""
        new_index = {self.index(joint): new for new, joint in enumerate(joints)} | {-1: -1}
        parents = []
        for joint in joints:
            parent = self.parents[self.index(joint)]
            while parent not in new_index:
                parent = self.parents[parent]
            parents.append(new_index[parent])
        pairs = [pair for pair in self.pairs if set(pair) <= set(joints)]
        return replace(self, joints=list(joints), parents=parents, pairs=pairs, scales=list(scales))

    def pooling(self) -> list[NDArray[np.float64]]:
        """Return, for each scale, the (coarse joints, joints) matrix that averages a full pose down to it."""
        matrices = []
        weights = dict(zip(self.joints, np.eye(len(self.joints)), strict=True))
        for scale in self.scales:
            for name, group in scale.items():
                if not group or not set(group) <= set(weights):
                    raise PosecastError(f"group {name!r} must list one or more of these joints: {', '.join(weights)}")
            weights = {name: np.mean([weights[j] for j in group], axis=0) for name, group in scale.items()}
            matrices.append(np.stack(list(weights.values())))
        return matrices
