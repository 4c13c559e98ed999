"""`posecast explain`: each stage's result for one clip, and why bodies and windows were dropped."""

import difflib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from posecast.cache.drop_reasons import DROP_REASONS, window_reasons
from posecast.cache.manifest import Copy, Manifest
from posecast.cache.shard import Record, read_shard
from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError, SettingsError
from posecast.pipeline.vision.boxes import ORIGINS


def clip_records(manifest: Manifest, clip: str) -> dict[str, Record]:
    """Return the clip's record in each stage that has finished it."""
    if clip not in manifest.clips:
        near = difflib.get_close_matches(clip, [name for name in manifest.clips if name[:4] == clip[:4]], 1)
        raise SettingsError(f"{manifest.folder} has no clip {clip}" + "".join(f"; is it {name}?" for name in near))
    shard = manifest.clips[clip]["shard"]
    if shard is None or "skeleton" not in manifest.clips[clip]["files"]:
        raise PosecastError(f"{clip} {'is excluded from the dataset' if shard is None else 'has no skeleton file'}")
    stages = [stage for stage, done in manifest.finished(manifest.stages, {shard}).items() if done]
    found = {stage: read_shard(manifest.path(stage, shard)).records.get(clip) for stage in stages}
    records = {stage: record for stage, record in found.items() if record}
    if "parse" in records and not records["parse"].arrays:
        raise PosecastError(records["parse"].problem)
    if manifest.window_stage not in records:
        raise PosecastError(f"{clip} is not prepared yet: run {manifest.command('prepare')}")
    return records


def explain(manifest: Manifest, clip: str) -> dict[str, Any]:
    """Return the JSON of `posecast explain`."""
    records, entry = clip_records(manifest, clip), manifest.clips[clip]
    arrays = {stage: record.arrays for stage, record in records.items()}
    window = WindowSettings.pick(manifest.settings)
    reasons = window_reasons(arrays[manifest.window_stage], window)
    ends = np.arange(len(reasons)) + window.observed - 1
    chosen, filtered, crop = (arrays.get(stage, {}) for stage in ("select", "filter", "crop"))
    scores = zip(chosen.get("candidate", ()), chosen.get("score", ()), strict=True)
    bad_frames = [
        run
        for name in ("frame_verdict", "step_verdict")
        if name in filtered
        for run in _runs(np.flatnonzero(filtered[name]), filtered[name][filtered[name] > 0], DROP_REASONS, "reason")
    ]
    return {
        "clip": clip,
        "subject": entry["subject"],
        "split": entry["split"],
        "files": {role: str(Copy(*file["copies"][0])) for role, file in entry["files"].items()},
        "frames": len(arrays["parse"]["action"]),
        "problems": [record.problem for record in records.values() if record.problem],
        # IDs are text, since many JSON readers would round 17 digits.
        "bodies": [
            {
                "id": str(body),
                "score": float(score),
                "frames": int((arrays["parse"]["body"] == body).sum()),
                "chosen": not rank,
            }
            for rank, (body, score) in enumerate(scores)
        ],
        "bad_frames": sorted(bad_frames, key=lambda run: run["first"]),
        **vars(window),
        "windows": dict(Counter(DROP_REASONS[reason] for reason in reasons)),
        "dropped": _runs(ends[reasons > 0], reasons[reasons > 0], DROP_REASONS, "reason"),
        "crops": _runs(crop["frame"], crop["origin"], ORIGINS, "origin") if crop else [],
        "features": len(arrays.get("features", {}).get("frame", ())),
    }


def _runs(frames: Array, codes: Array, names: Sequence[str], key: str) -> list[dict[str, Any]]:
    """List the runs of consecutive frames with one code, as `first`, `last` and its name."""
    rows = zip((frames - np.arange(len(frames))).tolist(), codes.tolist(), frames.tolist(), strict=True)
    groups = [list(group) for _, group in groupby(rows, key=lambda row: row[:2])]
    return [{"first": group[0][2], "last": group[-1][2], key: names[group[0][1]]} for group in groups]
