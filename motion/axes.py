"""Which axis points up, and the rotations between such conventions."""

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import SettingsError

from .landmarks import ARM, LEG, SIDES, find_landmarks
from .skeleton import Skeleton

# For each up axis, the axes that become x, y and z when y is up. "-y" turns about z, so that a camera's depth stays.
_AS_Y_UP = {
    "x": ("-y", "x", "z"),
    "y": ("x", "y", "z"),
    "z": ("x", "z", "-y"),
    "-x": ("y", "-x", "z"),
    "-y": ("-x", "-y", "z"),
    "-z": ("x", "-z", "y"),
}
UP_AXES = tuple(_AS_Y_UP)

MAX_TILT_DEGREES = 40  # at 45, two axes are equally near
MIN_UPRIGHT_SHARE = 0.6  # the share of frames in which the body must point along the up axis
FLOOR_MM = (-100, 500)  # the heights of all joints of someone who lies on a floor at zero
MAX_POSES = 2000  # longer recordings are subsampled to this many poses
MIN_AHEAD_MM = 10  # how far hands, knees and toes must be in front, on average, to show which way a body faces


def check_up(up: str) -> str:
    """Return `up` as one of `UP_AXES`, whatever its case and with no plus sign."""
    if (name := str(up).strip().lower().removeprefix("+")) not in UP_AXES:
        raise SettingsError(f"up must be one of {', '.join(UP_AXES)}, not {up!r}")
    return name


def axis_of(up: str) -> tuple[int, int]:
    """Return the index of the coordinate that `up` names, and 1 or -1."""
    name = check_up(up)
    return "xyz".index(name[-1]), -1 if name.startswith("-") else 1


def up_vector(up: str) -> Array:
    """Return the unit vector that `up` names."""
    axis, sign = axis_of(up)
    return np.where(np.arange(3) == axis, float(sign), 0.0)


def rotation(source: str, target: str) -> Array:
    """Return the proper rotation (3, 3) that turns the up axis `source` into `target`."""
    first, second = (np.stack([up_vector(axis) for axis in _AS_Y_UP[check_up(up)]]) for up in (source, target))
    return np.asarray(second.T @ first)


def rotate(poses: Array, source: str | None, target: str | None) -> Array:
    """Turn `poses` (..., 3) from the up axis `source` to `target`. If either is None, they are unchanged."""
    if source is None or target is None or source == target:
        return poses
    return np.asarray(poses @ rotation(source, target).T.astype(np.result_type(poses, np.float32)))


def find_up(poses: Array, skeleton: Skeleton, head: str | None = None, foot: str | None = None) -> str | None:
    """Return the axis along which the body in `poses` (frames, joints, 3), in mm, stands, or None if that is unclear.

    It is unclear under a camera tilted by about 45 degrees, and for someone who often bends over or lies on the
    floor. `head` and `foot` name those joints, for a skeleton in which no landmarks are recognised.
    """
    poses = poses[:: len(poses) // MAX_POSES + 1].astype(np.float64)
    landmarks = find_landmarks(skeleton)

    def first_found(named: str | None, *parts: str) -> Array:
        """Return each frame's centre of the first tracked of `parts`, or else the position of the joint `named`."""
        found = np.full((len(poses), 3), np.nan)
        groups = [[joint for landmark, joint in landmarks.items() if landmark.endswith(part)] for part in parts]
        for group in filter(None, [*groups, [named] if named else []]):
            found = np.where(np.isnan(found), poses[:, [skeleton.index(joint) for joint in group]].mean(axis=1), found)
        return found

    body = first_found(head, "neck", "shoulder", "head") - first_found(foot, "ankle", "toe", "pelvis", "hip")
    lengths = np.linalg.norm(body, axis=1, keepdims=True)
    if not (usable := lengths[:, 0] > 0).any():
        return None
    directions = np.stack([up_vector(up) for up in UP_AXES])
    upright = (body[usable] / lengths[usable]) @ directions.T > np.cos(np.radians(MAX_TILT_DEGREES))
    up = UP_AXES[upright.sum(axis=0).argmax()]
    if upright.mean(axis=0).max() < MIN_UPRIGHT_SHARE or _may_lie(poses[usable], up):
        return None
    return up


def _may_lie(poses: Array, up: str) -> bool:
    """Return whether the body seems to lie on a floor at y = 0 or z = 0, rather than stand along the axis `up`."""
    axis, sign = axis_of(up)
    stands = abs(np.median(np.nanmin(sign * poses[..., axis], axis=1))) < 200
    low, high = np.median(np.nanmin(poses, axis=1), axis=0), np.median(np.nanmax(poses, axis=1), axis=0)
    flat = [other for other in (1, 2) if other != axis and FLOOR_MM[0] < low[other] < 150 and high[other] < FLOOR_MM[1]]
    centred = bool((np.abs(poses).max(axis=2) == 0).any())  # root-relative poses have no floor
    return bool(flat) and not stands and not centred


def handedness(poses: Array, skeleton: Skeleton) -> int:
    """Return 1 if `poses` (..., joints, 3), in mm, show a body in right-handed axes, -1 if mirrored, and 0 if unclear.

    People carry their hands, knees and toes in front, and in right-handed axes the front is cross(left, up).
    """
    poses = poses.reshape(-1, *poses.shape[-2:])
    poses = poses[:: len(poses) // MAX_POSES + 1].astype(np.float64)
    at = {landmark: poses[:, skeleton.index(joint)] for landmark, joint in find_landmarks(skeleton).items()}
    both = {part: [at.get(f"{side}_{part}") for side in SIDES] for part in (*ARM, *LEG)}
    pairs = {part: (left, right) for part, (left, right) in both.items() if left is not None and right is not None}
    at |= {part: (left + right) / 2 for part, (left, right) in pairs.items()}
    top, low = (
        next((at[n] for n in names if n in at), None) for names in (("neck", "shoulder", "head"), ("pelvis", "hip"))
    )
    if top is None or low is None or not pairs:
        return 0
    widths = [pairs[part] for part in ("shoulder", "hip") if part in pairs] or pairs.values()
    front = np.cross(sum(left - right for left, right in widths), top - low)
    front /= np.linalg.norm(front, axis=1, keepdims=True) + 1e-9
    leads = [at["wrist"] - low] if "wrist" in at else []
    leads += [at["knee"] - (low + at["ankle"]) / 2] if {"knee", "ankle"} <= at.keys() else []
    leads += [at["toe"] - at["ankle"]] if {"toe", "ankle"} <= at.keys() else []
    ahead = np.ravel([np.vecdot(lead, front) for lead in leads])
    mean = ahead[np.isfinite(ahead)].mean() if np.isfinite(ahead).any() else 0
    return int(np.sign(mean)) if abs(mean) >= MIN_AHEAD_MM else 0


def across_axis(poses: Array, skeleton: Skeleton, up: str | None = None) -> int | None:
    """Return the horizontal axis along which left and right joints are farthest apart, or None without pairs."""
    if not skeleton.pairs:
        return None
    poses = poses.reshape(-1, *poses.shape[-2:])
    poses = poses[:: len(poses) // MAX_POSES + 1]
    apart = np.nansum(np.abs(poses - poses[:, skeleton.mirror_order]), axis=(0, 1))
    if up:
        apart[axis_of(up)[0]] = -1
    return int(apart.argmax())
