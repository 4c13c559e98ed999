"""The units and the axes of a recording, checked against the body that it shows."""

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.axes import axis_of, find_up
from posecast.motion.landmarks import find_landmarks
from posecast.motion.skeleton import Skeleton
from posecast.motion.units import body_scale, guess_units, mm_per_unit, unit_name
from posecast.pipeline.readers.recording import Recording, UnstatedError
from posecast.pipeline.sources.raw import RawFile

from .clips_toml import Description
from .joints import Body

BODY_MM = (20, 20_000)  # a body outside this range is in another unit than stated
ADULT_MM, MIN_STANDING_MM = 1700, 800
MAX_POSES = 500  # the most poses that are sampled, evenly, to infer the units and the up axis
BELOW_FLOOR_MM, STANDING_MM, LYING_MM = -100, 110, 200  # bounds on the height of the lowest joint
TRAVEL_MM = 400


def some_poses(poses: Array) -> Array:
    """Return an evenly spaced sample of the poses that have at least one tracked joint."""
    poses = poses[np.isfinite(poses[..., 0]).any(axis=1)]
    return poses[:: len(poses) // MAX_POSES + 1]


def find_unit(file: RawFile, recording: Recording, description: Description, poses: Array, skeleton: Skeleton) -> float:
    """Return the millimetres per unit of `poses`, from the file, from clips.toml, or else from the body's size."""
    _refuse_image_landmarks(file, poses, skeleton)
    extents = (np.fmax.reduce(poses, axis=1) - np.fmin.reduce(poses, axis=1)).max(axis=1)
    size = float(np.median(extents[extents > 0])) if (extents > 0).any() else None
    stated = [unit for unit in (recording.mm_per_unit, description.units and mm_per_unit(description.units)) if unit]
    if fitting := [unit for unit in stated if size is None or BODY_MM[0] <= size * unit <= BODY_MM[1]]:
        return float(fitting[0])
    if size is None:
        raise file.damaged("shows nobody: every joint is missing")
    if stated:
        raise file.damaged(
            f"in units of {unit_name(float(stated[-1]))} its body is {size * stated[-1]:.4g} mm across: "
            "check the units in clips.toml"
        )
    # A tracker writes metres or millimetres, and the body's size tells which. An animation rig may have any scale.
    if (guess := guess_units(poses, skeleton)) in ("m", "mm") and not recording.computed:
        return mm_per_unit(guess)
    scale = body_scale(poses, skeleton)
    nearest = min(("mm", "cm", "m"), key=lambda unit: abs(np.log(size * mm_per_unit(unit) / ADULT_MM)))
    proposal = guess or (float(f"{1 / scale:.2g}") if scale else nearest)
    what = f"its body is {size:.3g} units across, and it does not state its units, by name or as millimetres"
    raise UnstatedError(file, what, "units", proposal)


def _refuse_image_landmarks(file: RawFile, poses: Array, skeleton: Skeleton) -> None:
    """Refuse MediaPipe's image landmarks, normalised or in pixels: x and y positive, y down, the hips at depth 0."""
    landmarks = {name: poses[:, skeleton.index(joint)] for name, joint in find_landmarks(skeleton).items()}
    if not {"pelvis", "head"} <= landmarks.keys():
        return
    both = np.isfinite(landmarks["pelvis"] + landmarks["head"]).all(axis=1)
    hips, head = landmarks["pelvis"][both], landmarks["head"][both]
    trunk = np.linalg.norm(head - hips, axis=1)
    in_picture = (hips[:, 0] > 0.1 * trunk) & (head[:, 1] > 0) & (head[:, 1] < hips[:, 1])
    is_image = in_picture & (np.abs(hips[:, 2]) < 0.05 * trunk)
    if both.any() and is_image.mean() > 0.8:
        raise file.damaged(
            "holds image landmarks, which are image coordinates and not 3D positions: "
            "save MediaPipe's world landmarks (pose_world_landmarks), which are in metres"
        )


def own_up(
    poses: Array, body: Body, expected: str | None, usual: str | None, trusted: bool = False
) -> tuple[str | None, bool]:
    """Return the up axis of `poses` in mm, and whether it is certain. `usual` is that of the file's format.

    A body along another axis than `expected` either stands in a file with other axes, or lies down. A floor at zero
    tells which, and so does walking. A tilted camera can fake walking, so that alone cannot overrule a `trusted` axis.
    """
    own = find_up(poses, *body) or (None if len(body.skeleton.bones) else _standing_axis(poses))
    if own is None or expected is None or own == expected:
        return own or expected, True
    travel = np.fmax.reduce(root := poses[:, body.skeleton.root_index]) - np.fmin.reduce(root)
    travel[axis_of(own)[0]] = 0
    travel[axis_of(expected)[0]] /= 2  # someone who gets up from the floor rises by most of a metre
    walks = travel.max() > TRAVEL_MM
    stands, lies = _is_on_floor(poses, own, STANDING_MM), _is_on_floor(poses, expected, LYING_MM)
    if stands != lies:
        return own if stands else expected, True
    if walks and (stands or not trusted):
        return own, True
    return (expected, True) if trusted or (usual == expected and not stands) else (own, False)


def _standing_axis(poses: Array) -> str | None:
    """Guess the up axis of markers with no bones: their longest extent, if that is tall and starts at the floor."""
    if not len(poses):
        return None
    extents = np.median(np.fmax.reduce(poses, axis=1) - np.fmin.reduce(poses, axis=1), axis=0)
    longest = "xyz"[extents.argmax()]
    return longest if extents.max() > MIN_STANDING_MM and _is_on_floor(poses, longest, STANDING_MM) else None


def _is_on_floor(poses: Array, up: str, highest: float) -> bool:
    """Tell whether the body's lowest joint is mostly at height zero, where a laboratory has its floor."""
    axis, sign = axis_of(up)
    lowest = np.fmin.reduce(sign * poses[..., axis], axis=1)
    return up in ("y", "z") and bool(((lowest > BELOW_FLOOR_MM) & (lowest < highest)).mean() > 0.6)
