"""Stage 1: every body in every frame, as arrays.

A row is one sighting of a body: its `frame`, its exact `body` ID, `positions` (joints, 3) in mm and,
where the dataset has them, `pixels` (joints, 2). Missing joints are NaN. `action` has a row for each frame.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..cache.shard import Arrays
from .datasets import Dataset
from .stage import Machine, Stage

_TYPES = {"frame": "<i4", "body": "<u8", "positions": "<f4", "pixels": "<f4", "action": "<i2"}


def mark_missing(read: Arrays, zero_is_missing: bool) -> Arrays:
    """Cast to the stored types. A joint that is not finite, or at exactly (0, 0, 0), becomes NaN."""
    with np.errstate(over="ignore"):
        arrays = {name: array.astype(_TYPES.get(name, array.dtype)) for name, array in read.items()}
    x, y, z = np.moveaxis(arrays["positions"], -1, 0)
    missing = ~(np.isfinite(x) & np.isfinite(y) & np.isfinite(z))
    if zero_is_missing:
        missing |= (x == 0) & (y == 0) & (z == 0)
    arrays["positions"][missing] = np.nan
    if "pixels" in arrays:
        u, v = np.moveaxis(arrays["pixels"], -1, 0)
        arrays["pixels"][missing | ~(np.isfinite(u) & np.isfinite(v))] = np.nan
    return arrays


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    return Stage(
        work=lambda clip: mark_missing(dataset.read(clip), dataset.zero_is_missing),
        roles=dataset.roles,
        settings=dataset.reading,
        about={"joints": dataset.recorded.joints, "actions": dataset.actions, "tally": dataset.tally},
    )
