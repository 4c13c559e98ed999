"""Accounting: how far each stage is, and what became of every clip and window."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from posecast.cache.window_settings import WindowSettings
from posecast.core.errors import DamagedShardError

from .drop_reasons import JUDGED_FROM, VERDICTS, judge_windows, last_observed_frames
from .manifest import SPLITS, Copy, Manifest
from .shard import Header, Record, read_shard


def status(manifest: Manifest, *, verify: bool = False) -> dict[str, Any]:
    """The JSON of `posecast status`. Counts cover finished shards. `verify` checks every stored byte."""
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
    clips, verdicts = Counter[str](), np.zeros(len(VERDICTS), int)
    windows, with_features = dict.fromkeys(SPLITS, 0), dict.fromkeys(SPLITS, 0)
    for shard in manifest.members():
        for stage in ("parse", "crop"):
            records(stage, shard, {"tally"})
        encoded = records("features", shard, {"frame"})
        for clip, record in records(manifest.judge, shard, JUDGED_FROM).items():
            judged = judge_windows(record.arrays, window)
            frames = last_observed_frames(judged, window)
            verdicts += np.bincount(judged, minlength=len(VERDICTS))
            clips["used" if len(frames) else "all_dropped" if len(judged) else "too_short"] += 1
            split = manifest.clips[clip]["split"]
            windows[split] += len(frames)
            if clip in encoded:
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
            "pending": max(len(usable) - unreadable - clips.total(), 0),
            **{fate: clips[fate] for fate in ("too_short", "all_dropped", "used")},
            "without_video": sum("video" not in clip["files"] for clip in usable.values()),
        },
        "without_skeleton": manifest.orphans(),
        "ignored_files": manifest.ignored_files,
        "windows": windows,
        "windows_with_features": with_features,
        "windows_dropped": dict(zip(VERDICTS[1:], verdicts[1:].tolist(), strict=True)),
        "tallies": dict(tallies),
        "problems": problems,
        "withdrawn": list(manifest.withdrawn.values()),
        "damaged_shards": damaged,
        "notes": manifest.notes,
    }


def conflict_message(copies: list[Any]) -> str:
    places = " and ".join(str(Copy(*copy)) for copy in copies)
    return f"{places} are one clip but differ: remove the wrong one"


def list_problems(manifest: Manifest, done: dict[str, dict[str, Header]]) -> list[dict[str, Any]]:
    """Unreadable sources, copies that differ, and the clips that failed in the shards of `done`."""
    found: dict[str, tuple[str, str | None, str]] = {}
    for source in manifest.sources.values():
        if source["problem"]:
            found[source["problem"]] = ("scan", None, "damaged")
    for name, clip in manifest.clips.items():
        for file in clip["files"].values():
            if file["conflict"] and clip["shard"] is not None:
                found[conflict_message(file["copies"])] = ("scan", name, "damaged")
    for stage, headers in done.items():
        for shard in (shard for shard, header in headers.items() if header.problems):
            for name, record in read_shard(manifest.path(stage, shard), ()).records.items():
                if record.problem:
                    found[record.problem] = (stage, name, record.state)
    if manifest.description:
        found |= _twins(manifest, done.get("parse", {}))
    return [
        {"stage": stage, "clip": clip, "state": state, "message": message}
        for message, (stage, clip, state) in found.items()
    ]


def _twins(manifest: Manifest, shards: Collection[str]) -> dict[str, tuple[str, str | None, str]]:
    """A user's recording under two names, as renaming one leaves it. It could be in two splits at once."""
    first: dict[tuple[int, int], str] = {}
    twins: dict[str, tuple[str, str | None, str]] = {}
    for shard in shards:
        for name, record in read_shard(manifest.path("parse", shard), {"frame"}).records.items():
            if record.arrays:
                other = first.setdefault((record.checksums["positions"], len(record.arrays["frame"])), name)
                if other != name:
                    message = f"{other} and {name} are the same recording: exclude one in clips.toml"
                    twins[message] = ("scan", name, "damaged")
    return twins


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
