"""The poses that a caller hands over: their joints, their units, and which of them are missing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import InputError
from posecast.motion.known import tracked_joints
from posecast.motion.missing import missing_joints
from posecast.motion.skeleton import Skeleton


class Body:
    """The joints of a caller's poses. `outputs` indexes the joints that forecasts return, by default all of them."""

    def __init__(self, skeleton: Skeleton, outputs: Sequence[str] | None = None, given: Sequence[str] = ()) -> None:
        self.skeleton, self.joints = skeleton, list(given or tracked_joints(skeleton))
        self.outputs = np.array([self.joints.index(joint) for joint in outputs or self.joints])
        self.tree = replace(skeleton, root=None).keep(self.joints)  # without a computed root
        self.bones = self.tree.bones
        tops = [joint for joint, parent in zip(self.joints, self.tree.parents, strict=True) if parent < 0]
        root = skeleton.root or (tops[0] if len(tops) == 1 else None)
        self.root = self.joints.index(root) if root in self.joints else None

    def missing(self, poses: Array) -> Array:
        """Return which joints of `poses` (..., frames, joints, 3), in mm, are missing."""
        return missing_joints(poses, self.root)

    def nearest_ancestor(self, joint: int, among: Array) -> int:
        """Return `joint` or its nearest ancestor that the mask `among` has, or -1 if there is none."""
        while joint >= 0 and not among[joint]:
            joint = self.tree.parents[joint]
        return joint

    def names(self, joints: Array) -> str:
        """Return the names of the joints in the mask `joints`, for a message."""
        return ", ".join(self.joints[joint] for joint in np.flatnonzero(joints))


def read_poses(poses: Any, what: str, leading: Sequence[tuple[int | None, ...]], counts: Sequence[int]) -> Array:
    """Return a float32 copy of `poses`, which must have the shape (*one of `leading`, one of `counts`, 3).

    None in `leading` is any length. `what` names the poses in an error.
    """
    try:
        array = np.array(poses.detach().cpu().float().numpy() if hasattr(poses, "detach") else poses, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None
    if array.ndim >= 2 and array.shape[-1] == 3 and array.shape[-2] in counts:
        for shape in leading:
            if len(shape) == array.ndim - 2 and all(a in (None, b) for a, b in zip(shape, array.shape, strict=False)):
                return array
    wanted = " or ".join("(" + "".join(f"{n or 'batch'}, " for n in shape) + "joints, 3)" for shape in leading)
    joints = " or ".join(map(str, sorted(counts)))
    raise InputError(f"{what} must have the shape {wanted} with {joints} joints, not {array.shape}")
