"""The up axis and traits for manifests of format 1, which do not store them. The table below is frozen."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from posecast.core.errors import DamagedShardError
from posecast.motion.axes import find_up
from posecast.motion.skeleton import Skeleton

from .shard import read_shard

SHARDS_FOR_UP, FRAMES_FOR_UP = 8, 200  # the shards to look at, and the frames of each

_TRAITS: dict[str, dict[str, Any]] = {
    "ntu": {"camera_views": r"C\d{3}", "gpu_batch": 2048},
    "pku": {"camera_views": r"-[LMR]$"},
    "h36m": {"published_recipes": True},
    "clips": {"starts_pretrained": True},
}


def facts(folder: Path, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `up` and `traits` of the manifest whose JSON is `stored`."""
    return {"traits": _TRAITS[stored["dataset"]], "up": _find_up(folder, stored) if stored["description"] else "y"}


def _find_up(folder: Path, stored: Mapping[str, Any]) -> str | None:
    stage, poses = stored["stages"]["joints"], []
    paths = (folder / stage["folder"] / f"{shard}.h5" for shard in sorted(stage["shards"]))
    for path in islice(filter(Path.exists, paths), SHARDS_FOR_UP):
        with suppress(DamagedShardError):
            if clips := [record.arrays["positions"] for record in read_shard(path, {"positions"}).records.values()]:
                frames = np.concatenate(clips)
                poses.append(frames[:: len(frames) // FRAMES_FOR_UP + 1])
    skeleton = Skeleton(**stored["skeleton"])
    head, foot = (
        name if (name := stored["description"].get(key)) in skeleton.joints else None for key in ("head", "foot")
    )
    return find_up(np.concatenate(poses), skeleton, head, foot) if poses else None
