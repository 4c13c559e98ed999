"""Units of length, by name or as a number of millimetres."""

import math
from contextlib import suppress

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import SettingsError

from .landmarks import find_landmarks
from .skeleton import Skeleton

Units = str | float

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "dm": 100.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
_SPELLED = {"millimeter": "mm", "centimeter": "cm", "decimeter": "dm", "meter": "m"}
_SPELLED |= {"inch": "in", "inche": "in", "foot": "ft", "feet": "ft"}

# An adult's distances between landmarks, which change little with the pose.
_ADULT_MM = {("pelvis", "neck"): 500, ("pelvis", "head"): 650} | {
    (f"{side}_{start}", f"{side}_{end}"): length
    for side in ("left", "right")
    for start, end, length in [
        ("hip", "knee", 420),
        ("knee", "ankle", 410),
        ("shoulder", "elbow", 290),
        ("elbow", "wrist", 250),
    ]
}


def mm_per_unit(units: Units) -> float:
    """Return the millimetres in one unit. `units` is a name such as "m" or "Inches", or a length in mm."""
    name = str(units).strip().lower()
    name = _SPELLED.get(name.removesuffix("s").replace("metre", "meter"), name)
    if name in MM_PER_UNIT:
        return MM_PER_UNIT[name]
    with suppress(ValueError):
        if 0 < (number := float(name)) < math.inf:
            return number
    raise SettingsError(f"units must be {', '.join(MM_PER_UNIT)} or the millimetres in one unit, not {units!r}")


def unit_name(mm: float) -> str:
    """Return the name of the unit that is `mm` millimetres long, or text such as "56.4 mm" if none is."""
    return next((name for name, length in MM_PER_UNIT.items() if math.isclose(length, mm)), f"{mm:g} mm")


def body_scale(poses: Array, skeleton: Skeleton) -> float | None:
    """Return the size of the body in `poses` (..., joints, 3), where an adult in mm is 1, or None if it is unknown."""
    at = {landmark: skeleton.index(joint) for landmark, joint in find_landmarks(skeleton).items()}
    ratios = np.ravel(
        [
            np.linalg.norm(poses[..., at[start], :] - poses[..., at[end], :], axis=-1) / length
            for (start, end), length in _ADULT_MM.items()
            if start in at and end in at
        ]
    )
    return float(np.median(ratios[ratios > 0])) if (ratios > 0).any() else None


def guess_units(poses: Array, skeleton: Skeleton) -> str | None:
    """Return the unit (mm, cm, m or in) that gives `poses` an adult's size, or None. Only messages use this guess."""
    scale = body_scale(poses, skeleton) or 0
    return next((name for name in ("mm", "cm", "m", "in") if 0.65 < scale * MM_PER_UNIT[name] < 1.35), None)
