"""The one rule for which joints a tracker has lost."""

import numpy as np

from posecast.core.arrays import Array

MAX_COORDINATE_MM = 1e12  # some trackers write the largest float for a lost joint
ROOT_REACH_MM = 1000  # a root has another joint at least this near


def missing_joints(poses: Array, root: int | None = None) -> Array:
    """Return which joints of one body's poses (..., frames, joints, 3), in mm, are missing, as (..., frames, joints).

    A joint is missing if it is not finite, or at exactly (0, 0, 0), which is how trackers write a lost joint.
    Only the joint `root` may be at zero, as in root-relative data: it is then nowhere else in these frames,
    and the body is around it.
    """
    x, y, z = np.abs(poses[..., 0]), np.abs(poses[..., 1]), np.abs(poses[..., 2])
    farthest = np.maximum(np.maximum(x, y), z)  # several times faster than a reduction over three numbers
    missing: Array = ~((farthest > 0) & (farthest < MAX_COORDINATE_MM))
    if root is not None and (at_zero := farthest[..., root] == 0).any():
        stays = missing[..., root].all(axis=-1, keepdims=True)
        nearest = np.where(missing, np.inf, farthest).min(axis=-1)
        spread = np.where(missing, 0, farthest).max(axis=-1) - nearest
        missing[..., root] &= ~(at_zero & stays & (nearest <= np.maximum(ROOT_REACH_MM, spread / 2)))
    return missing
