"""The one rule for which joints a tracker has lost."""

import numpy as np

from posecast.core.arrays import Array

MAX_COORDINATE_MM = 1e12  # some trackers write the largest float for a lost joint
ROOT_REACH_MM = 1000  # the farthest that a root is from the mean of the other joints, if no frame shows how far
ROOT_PLAY_MM = 100  # how much farther the root may be from that mean than in any other frame


def missing_joints(poses: Array, root: int | None = None) -> Array:
    """Return which joints of one body's poses (..., frames, joints, 3), in mm, are missing, as (..., frames, joints).

    A joint is missing if it is not finite, or at exactly (0, 0, 0), which is how trackers write a lost joint.
    Only the joint `root` may be at zero, as in centred or root-relative poses, and only if the body is around it.
    """
    x, y, z = np.abs(poses[..., 0]), np.abs(poses[..., 1]), np.abs(poses[..., 2])
    farthest = np.maximum(np.maximum(x, y), z)  # several times faster than a reduction over three numbers
    missing: Array = ~((farthest > 0) & (farthest < MAX_COORDINATE_MM))
    if root is not None and (at_zero := farthest[..., root] == 0).any():
        others = ~missing
        others[..., root] = False
        count = others.sum(axis=-1)
        middle = np.where(others[..., None], poses, 0).sum(axis=-2) / np.maximum(count, 1)[..., None]
        shown = ~missing[..., root] & (count > 0)
        apart = np.linalg.norm(middle - np.where(shown[..., None], poses[..., root, :], 0), axis=-1)
        usual = np.where(shown, apart, -1).max(axis=-1, keepdims=True)
        around = (count > 0) & (apart <= np.where(usual < 0, ROOT_REACH_MM, usual + ROOT_PLAY_MM))
        missing[..., root] &= ~(at_zero & around)
    return missing
