"""Stage 5: a square about the person, for each frame that can end an observation.

`frame` lists those frames and `box` their (left, top, right, bottom) in pixels of the dataset's frame size.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..cache.settings import Settings, WindowSettings, setting
from ..cache.shard import Array, Arrays
from .datasets import Dataset
from .select import selected
from .stage import Clip, Machine, Stage

FARTHEST_PX = 100_000  # a joint next to the camera projects arbitrarily far


@dataclass(frozen=True, kw_only=True)
class CropSettings(Settings):
    crop_px: int = setting(900, "Side of the square about the person.", low=16, high=4096)


def wanted_frames(frames: int, window: WindowSettings) -> Array:
    return np.arange(window.observed - 1, frames - window.future, dtype="<i4")


def extent_centres(pixels: Array) -> Array:
    """The midpoint of each frame's present joints: (frames, joints, 2) to (frames, 2), NaN if none."""
    return (np.fmin.reduce(pixels, axis=1).astype(np.float64) + np.fmax.reduce(pixels, axis=1)) / 2


def boxes_about(centres: Array, side: int) -> Array:
    corners = np.rint(centres.clip(-FARTHEST_PX, FARTHEST_PX)).astype("<i4") - side // 2
    return np.concatenate([corners, corners + side], axis=-1)


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    crop, window = CropSettings.pick(settings), WindowSettings.pick(settings)

    def work(clip: Clip) -> Arrays:
        length = len(clip.earlier["select"]["row"])
        frames = wanted_frames(length, window)
        centres = extent_centres(selected(clip.earlier, "pixels")[frames])
        seen = ~np.isnan(centres[:, 0])
        boxes = boxes_about(centres[seen], crop.crop_px)
        return {"frame": frames[seen], "box": boxes, "length": np.array([length], "<i4")}

    return Stage(
        work=work,
        reads=("parse", "select"),
        settings=asdict(crop),
        extent=asdict(window),
        about={"frame_size": dataset.frame_size},
    )
