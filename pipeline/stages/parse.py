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
from posecast.pipeline.datasets import Dataset

from .stage import Clip, Stage

_TYPES = {"frame": "<i4", "body": "<u8", "positions": "<f4", "pixels": "<f4", "action": "<i2"}


def mark_missing(bodies: Arrays, zero_is_missing: bool) -> None:
    """A joint that is not finite, or at exactly (0, 0, 0), becomes NaN."""
    x, y, z = np.moveaxis(bodies["positions"], -1, 0)
    missing = ~(np.isfinite(x) & np.isfinite(y) & np.isfinite(z))
    if zero_is_missing:
        missing |= (x == 0) & (y == 0) & (z == 0)
    bodies["positions"][missing] = np.nan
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
        extent={"actions": fingerprint(dataset.actions)},
        about={"joints": dataset.recorded.joints, "actions": dataset.actions, "tally": dataset.tally},
    )
