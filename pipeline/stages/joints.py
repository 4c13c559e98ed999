"""Stage 4: the joints that are forecast, and their averages at each coarser scale, for each frame."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.pipeline.datasets import Dataset

from .select import selected
from .stage import Clip, Stage


def keep_joints(positions: Array, dataset: Dataset) -> Array:
    """Reduce (..., recorded joints, 3) to (..., kept joints, 3)."""
    return positions.take([dataset.recorded.index(joint) for joint in dataset.kept.joints], axis=-2)


def average_joints(positions: Array, dataset: Dataset) -> Arrays:
    """Return the poses at each coarser scale, as `positions_<joints>`. A group is NaN if one of its joints is."""
    joints = dict(zip(dataset.kept.joints, positions.swapaxes(0, 1).astype(np.float64, order="C"), strict=True))
    averages = {}
    for scale in dataset.kept.scales:
        joints = {name: sum(joints[joint] for joint in group) / len(group) for name, group in scale.items()}
        averages[f"positions_{len(scale)}"] = np.stack(list(joints.values()), axis=1, dtype="<f4")
    return averages


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    def work(clip: Clip) -> Arrays:
        positions = keep_joints(selected(clip.earlier["parse"]["positions"], clip.earlier), dataset)
        action = clip.earlier["parse"]["action"]
        return {"positions": positions, "action": action} | average_joints(positions, dataset)

    return Stage(
        work=work,
        reads=tuple(stage for stage in ("parse", "select") if stage not in dataset.skipped_stages),
        only=("positions", "action", "row"),
        settings=asdict(dataset.kept),
        about={"joints": dataset.kept.joints, "actions": dataset.actions},
    )
