"""Stage 3: the reason, if any, to drop each frame and each step into a frame. Nothing is smoothed or removed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from posecast.cache.drop_reasons import DROP_REASONS, FAR, JUMP, KEPT, LOOKS_AHEAD, MISSING, SHORT, UNLABELLED
from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.core.settings import Settings, setting
from posecast.pipeline.datasets import Dataset

from .select import selected
from .stage import Clip, Stage


@dataclass(frozen=True, kw_only=True)
class FilterSettings(Settings):
    min_height_mm: float = setting(600.0, "Minimum head-to-root plus root-to-foot length, in mm; 0 is off.")
    max_reach_mm: float = setting(1400.0, "Farthest that a joint may be from the root, in mm; 0 is off.")
    max_step_mm: float = setting(500.0, "Farthest that the root may move in one frame, in mm; 0 is off.")
    labelled_only: bool = setting(False, "Drop windows whose last observed frame has no label (pku).")


def check_frames(positions: Array, dataset: Dataset, limits: FilterSettings) -> Arrays:
    """Return the first drop reason that applies to each frame and each step of `positions` (frames, joints, 3)."""
    skeleton = dataset.recorded
    root = positions[:, skeleton.root_index].astype(np.float64)
    reach = _length(positions - root[:, None])
    frame, step = np.zeros((2, len(positions)), np.uint8)
    if limits.max_reach_mm:
        frame[(reach > limits.max_reach_mm).any(axis=1)] = FAR
    if dataset.head and dataset.foot:
        height = reach[:, skeleton.index(dataset.head)] + reach[:, skeleton.index(dataset.foot)]
        frame[height < limits.min_height_mm] = SHORT
    frame[np.isnan(reach).any(axis=1)] = MISSING
    if limits.max_step_mm:
        step[1:][_length(np.diff(root, axis=0)) > limits.max_step_mm] = JUMP
    return {"frame_verdict": frame, "step_verdict": step}


def _length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    limits = FilterSettings.pick(settings)

    def work(clip: Clip) -> Arrays:
        parsed = clip.earlier["parse"]
        reasons = check_frames(selected(parsed["positions"], clip.earlier), dataset, limits)
        frame = reasons["frame_verdict"]
        if "looks_ahead" in parsed:  # such a pose was interpolated from a later sample, so no forecast may start there
            looks_ahead = selected(parsed["looks_ahead"].astype(float), clip.earlier) == 1
            frame[(frame == KEPT) & looks_ahead] = LOOKS_AHEAD
        if limits.labelled_only:
            frame[(frame == KEPT) & (parsed["action"] == dataset.background)] = UNLABELLED
        return reasons

    return Stage(
        work=work,
        reads=("parse", "select"),
        only=("positions", "action", "row", "looks_ahead"),
        settings=asdict(limits) | {"root": dataset.recorded.root, "head": dataset.head, "foot": dataset.foot},
        about={"verdicts": DROP_REASONS},
    )
