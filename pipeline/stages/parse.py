"""Stage 1: every body in every frame, as arrays.

A row is one body in one frame: its `frame`, its exact `body` ID, `positions` (joints, 3) in mm and,
where the dataset has them, `pixels` (joints, 2). Missing joints are NaN. `action` has a row for each frame.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posecast.core.arrays import Arrays
from posecast.core.devices import Machine
from posecast.core.hashing import fingerprint
from posecast.motion.missing import missing_joints
from posecast.pipeline.datasets import Dataset

from .stage import Clip, Stage

_TYPES = {"frame": "<i4", "body": "<u8", "positions": "<f4", "pixels": "<f4", "action": "<i2"}


def mark_missing(bodies: Arrays, zero_is_missing: bool) -> None:
    """Set the missing joints of `bodies` to NaN. A joint at (0, 0, 0) counts as missing only if `zero_is_missing`."""
    positions = bodies["positions"]
    missing = missing_joints(positions)
    if not zero_is_missing:
        missing[missing] = positions[missing].any(axis=-1)
    positions[missing] = np.nan
    if "pixels" in bodies:
        u, v = np.moveaxis(bodies["pixels"], -1, 0)
        bodies["pixels"][missing | ~(np.isfinite(u) & np.isfinite(v))] = np.nan


def _as_stored(arrays: Arrays) -> Arrays:
    with np.errstate(over="ignore"):
        return {name: array.astype(_TYPES.get(name, array.dtype)) for name, array in arrays.items()}


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    def work(clip: Clip) -> Arrays:
        if clip.previous:  # only the labels have changed, and the skeleton file may have gone
            frames, bodies = len(clip.previous["action"]), clip.previous
        else:
            frames, bodies = dataset.read(clip.files["skeleton"])
            bodies = _as_stored(bodies)
            mark_missing(bodies, dataset.zero_is_missing)
        return bodies | _as_stored(dataset.label(clip, frames))

    return Stage(
        work=work,
        roles=dataset.roles,
        settings=dataset.reading,
        version=dataset.version,
        conversion={**dataset.conversion, "fps": dataset.fps, "up": dataset.up} if dataset.user_named else {},
        extent={"actions": fingerprint(dataset.actions)},
        about={"joints": dataset.recorded.joints, "actions": dataset.actions, "tally": dataset.tally},
    )
