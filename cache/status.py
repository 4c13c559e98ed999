"""Accounting: how far each stage is, and what became of every clip and window."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from posecast.core.errors import DamagedShardError

from .drop_reasons import DROP_REASONS, FILTER_ARRAYS, LOOKS_AHEAD, last_observed_frames, window_reasons
from .manifest import SPLITS, Manifest
from .missing import list_problems
from .shard import Record, read_shard
from .window_settings import WindowSettings
from .windows import frames_in_splits


def status(manifest: Manifest, *, verify: bool = False) -> dict[str, Any]:
    """Return the JSON of `posecast status`. Counts cover finished shards. `verify` checks every stored byte."""
    damaged = _verify(manifest) if verify else []
    done = manifest.finished(manifest.stages)

    tallies = Counter[str]()

    def records(stage: str, name: str, only: Collection[str]) -> dict[str, Record]:
        if name not in done.get(stage, ()):
            return {}
        try:
            shard = read_shard(manifest.path(stage, name), only)
        except DamagedShardError as error:
            damaged.append(str(error))
            del done[stage][name]
            return {}
        for record in shard.records.values():
            for row in record.arrays.get("tally", ()):
                tallies.update(dict(zip(shard.about["tally"], row.tolist(), strict=True)))
        return shard.records

    window = WindowSettings.pick(manifest.settings)
    clips, dropped = Counter[str](), np.zeros(len(DROP_REASONS), int)
    windows, with_features = dict.fromkeys(SPLITS, 0), dict.fromkeys(SPLITS, 0)
    for shard in manifest.members():
        for stage in ("parse", "crop"):
            records(stage, shard, {"tally"})
        encoded = records("features", shard, {"frame"})
        for clip, record in records(manifest.window_stage, shard, FILTER_ARRAYS).items():
            if clip in manifest.copies:
                continue
            reasons = window_reasons(record.arrays, window)
            kept = last_observed_frames(reasons, window)
            dropped += np.bincount(reasons, minlength=len(DROP_REASONS))
            clips["used" if len(kept) else "all_dropped" if len(reasons) else "too_short"] += 1
            length = len(next(iter(record.arrays.values())))
            for split in SPLITS:
                frames = frames_in_splits(kept, length, manifest.clips[clip]["split"], [split], window)
                windows[split] += len(frames)
                if clip in encoded and len(frames):
                    with_features[split] += int(np.isin(frames, encoded[clip].arrays.get("frame", ())).sum())

    problems = list_problems(manifest, done)
    usable = manifest.usable()
    excluded = sum(c["shard"] is None and "skeleton" in c["files"] for c in manifest.clips.values())
    failed = [problem for problem in problems if problem["clip"]]
    unreadable = len({problem["clip"] for problem in problems if problem["stage"] == "parse"})
    return {
        "dataset": manifest.dataset,
        "folder": str(manifest.folder),
        "settings": manifest.settings,
        "stages": {
            stage: {"done": len(done[stage]), "shards": len(entry["shards"]), "folder": entry["folder"]}
            for stage, entry in manifest.stages.items()
        },
        "clips": {
            "found": len(usable) + excluded,
            "failed": len({problem["clip"] for problem in failed}),
            "excluded": excluded,
            "unreadable": unreadable,
            "copies": len(manifest.copies),
            "pending": max(len(usable) - unreadable - len(manifest.copies) - clips.total(), 0),
            **{fate: clips[fate] for fate in ("too_short", "all_dropped", "used")},
            "without_video": sum("video" not in clip["files"] for clip in usable.values()),
        },
        "without_skeleton": manifest.orphans(),
        "ignored_files": manifest.ignored_files,
        "windows": windows,
        "windows_with_features": with_features,
        "windows_dropped": {
            DROP_REASONS[code]: count
            for code, count in enumerate(dropped.tolist())
            if code and (count or code != LOOKS_AHEAD)  # few datasets can have this reason
        },
        "tallies": dict(tallies),
        "problems": problems,
        "copies": manifest.copies,
        "withdrawn": list(manifest.withdrawn.values()),
        "damaged_shards": damaged,
        "outdated_shards": sum(
            header.version != manifest.stages[stage].get("version", header.version)
            for stage, headers in done.items()
            for header in headers.values()
        ),
        "notes": manifest.notes,
    }


def _verify(manifest: Manifest) -> list[str]:
    damaged = []
    for stage, entry in manifest.stages.items():
        for path in (manifest.path(stage, shard) for shard in entry["shards"]):
            try:
                if path.exists():
                    read_shard(path)
            except DamagedShardError as error:
                damaged.append(str(error))
    return damaged
