"""Shards in other tools' formats."""

import pickle
import shutil
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from posecast.cache import Windows
from posecast.cache.manifest import BY_TIME, SPLITS, Manifest
from posecast.cache.shard import read_shard
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.core.files import atomic_file

from .datasets import load_dataset
from .stages.select import selected

CHUNK = 4096  # windows in memory at a time


def write_npz(windows: Windows, path: Path) -> None:
    """Write all windows to an .npz file, one row each. Windows overlap, so a frame is stored many times."""
    index, window, joints = windows.index, windows.window, windows.skeleton.joints

    def poses(rows: Array) -> Array:
        whole = windows.positions.take(rows["row"], window.length)
        return windows.skeleton.centre(whole, window.observed - 1)

    clips, actions = np.array(windows.clips), np.array(windows.actions)
    columns: dict[str, Callable[[Array], Array]] = {
        "observed": lambda rows: poses(rows)[:, : window.observed],
        "future": lambda rows: poses(rows)[:, window.observed :],
        "clip": lambda rows: clips[rows["clip"]],
        "frame": lambda rows: rows["frame"],
        "action": lambda rows: actions[rows["action"]],
    }
    if windows.with_features:
        columns["features"] = lambda rows: windows.features.take(rows["feature_row"])[:, 0]
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        needed = len(index) * sum(column(index[:1]).nbytes for column in columns.values())
        if needed > (free := shutil.disk_usage(path.parent).free):
            raise PosecastError(f"{path} needs {needed / 1e9:.1f} GB, but its disk has {free / 1e9:.1f} GB free")
        for name, column in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                first = column(index[:1])
                header = {"descr": first.dtype.str, "fortran_order": False, "shape": (len(index), *first.shape[1:])}
                np.lib.format.write_array_header_1_0(member, header)
                for start in range(0, len(index), CHUNK):
                    member.write(column(index[start : start + CHUNK]).tobytes())
        for name, value in {"joints": joints, "fps": windows.fps, "units": "mm"}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.array(value))


def write_pyskl(manifest: Manifest, path: Path, partial: bool) -> int:
    """Write pyskl's pickle of `split` and `annotations`, and return the number of annotations."""
    split: dict[str, list[str]] = {name: [] for name in SPLITS}
    annotations = []
    for clip, annotation in _annotations(manifest, partial):
        if manifest.clips[clip]["split"] == BY_TIME:
            raise PosecastError(f"{clip} is split by time, and pyskl's splits hold whole clips: export npz instead")
        split[manifest.clips[clip]["split"]].append(annotation["frame_dir"])
        annotations.append(annotation)
    split |= {"xsub_train": split["train"], "xsub_val": split["val"] + split["test"]}  # as pyskl's configs say
    with atomic_file(path) as file:
        pickle.dump({"split": split, "annotations": annotations}, file, protocol=4)
    return len(annotations)


def _annotations(manifest: Manifest, partial: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the selected person in each stretch of one action: all recorded joints, in metres, zero where missing."""
    background = load_dataset(manifest.dataset, manifest.description).background
    stages: list[str] = [stage for stage in ("parse", "select") if stage in manifest.stages]
    for shard in manifest.readable_shards(stages, partial):
        records = {stage: read_shard(manifest.path(stage, shard)).records for stage in stages}
        for clip in (
            clip for clip, record in records[stages[-1]].items() if record.arrays and clip not in manifest.copies
        ):
            arrays = {stage: records[stage][clip].arrays for stage in stages}
            positions, action = selected(arrays["parse"]["positions"], arrays), arrays["parse"]["action"]
            starts = np.flatnonzero(np.diff(action, prepend=-1)).tolist()
            for start, stop in zip(starts, [*starts[1:], len(action)], strict=False):
                if action[start] != background and not np.isnan(positions[start:stop]).all():
                    yield (
                        clip,
                        {
                            "frame_dir": clip if background is None else f"{clip}_{start}",
                            "label": int(action[start]) - (background is not None),
                            "total_frames": stop - start,
                            "keypoint": np.nan_to_num(positions[None, start:stop]) / 1000,
                        },
                    )
