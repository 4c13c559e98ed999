"""What the pipeline's commands print for people."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from posecast.cache.manifest import SPLITS, Manifest
from posecast.cache.missing import Problem

MAX_LISTED = 10


def table(rows: Sequence[Sequence[Any]]) -> str:
    """Align the first column to the left, and the others to the right."""
    # Importing a library for this would add a fifth to the time of `posecast status`.
    cells = [[f"{c:.1f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else c for c in r] for r in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)
    return "\n".join(map(str.rstrip, lines))


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{seconds:.0f} s"


def listed(title: str, items: Sequence[str], limit: int | None = MAX_LISTED) -> list[str]:
    more = [f"  and {len(items) - limit:,} more; --json lists all"] if limit and len(items) > limit else []
    return [f"{title} ({len(items):,}):", *(f"  {item}" for item in items[:limit]), *more] if items else []


def counts(values: dict[str, int]) -> str:
    """Return text such as "3 clips, 1 other file". For a count of 1, the nouns clips, files and videos lose their s."""
    texts = (f"{count:,} {name.replace('_', ' ')}" for name, count in values.items() if count)
    return ", ".join(re.sub(r"^(1 .*(?:clip|file|video))s\b", r"\1", text) for text in texts) or "none"


def prepared(manifest: Manifest, problems: list[Problem]) -> str:
    clips = manifest.usable().values()
    found = {
        "clips": len(clips),
        "with video": sum("video" in clip["files"] for clip in clips),
        "without a skeleton": len(manifest.orphans()),
        "other files ignored": manifest.ignored_files,
    }
    lines = [f"{manifest.folder}: {counts(found)}", *manifest.notes]
    lines += _copies(manifest.copies)
    lines += listed("Input that could not be used", [problem["message"] for problem in problems], None)
    if problems:
        lines.append("All the rest is finished. Fix or remove these and run again, or pass --skip-damaged.")
    return "\n".join(lines)


def status(result: dict[str, Any]) -> str:
    clips = result["clips"]
    fates = {fate: clips[fate] for fate in ("used", "too_short", "all_dropped", "excluded", "unreadable", "pending")}
    fates["repeated"] = clips["copies"]
    stages = [[name, stage["done"], stage["shards"]] for name, stage in result["stages"].items()]
    windows = [[key.replace("_", " "), *result[key].values()] for key in ("windows", "windows_with_features")]
    lines = [
        result["folder"],
        "",
        table([["stage", "done", "shards"], *stages]),
        "",
        table([["", *SPLITS], *windows]),
        "",
    ]
    lines.append(f"Clips: {clips['found']:,} found: {counts(fates)}. {clips['failed']:,} failed in some stage.")
    if "features" in result["stages"]:
        lines.append(f"Clips without video: {clips['without_video']:,}")
    lines.append(f"Windows dropped: {counts(result['windows_dropped'])}")
    lines += [f"Counted: {counts(result['tallies'])}"] if any(result["tallies"].values()) else []
    lines.append(f"Other files ignored: {result['ignored_files']:,}")
    lines += listed("Files without a skeleton", result["without_skeleton"])
    lines += listed("Input that could not be used", [problem["message"] for problem in result["problems"]])
    lines += _copies(result["copies"])
    if result["outdated_shards"]:
        lines.append(
            f"Shards with clips from an earlier version of a stage: {result['outdated_shards']:,}. "
            "They are readable, and `posecast prepare` redoes the clips whose raw files exist."
        )
    lines += listed("Damaged files that were removed", result["withdrawn"])
    lines += listed("Damaged shards", result["damaged_shards"])
    return "\n".join([*lines, *result["notes"], *_jobs(result.get("jobs", []))])


def _copies(copies: dict[str, str]) -> list[str]:
    lines = [f"{copy} is the same recording as {used}, which is used" for copy, used in copies.items()]
    return listed("Recordings under several names", lines)


def _jobs(tasks: list[dict[str, Any]]) -> list[str]:
    states: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for task in tasks:
        states[task["job"], task["kind"]][task["state"]] += 1
    lines = [f"Job {job} ({kind}): {counts(tally)}" for (job, kind), tally in states.items()]
    failed = [
        task["log"] + ("" if Path(task["log"]).exists() else " (it never started)")
        for task in tasks
        if task["state"] == "failed"
    ]
    lines += listed("Logs of the tasks that ended unfinished; `posecast submit` again sends only those", failed)
    return ["", *lines] if lines else []


def explained(result: dict[str, Any]) -> str:
    def spans(runs: list[dict[str, Any]], key: str) -> list[str]:
        return [" to ".join(map(str, sorted({run["first"], run["last"]}))) + f": {run[key]}" for run in runs]

    lines = [f"{result['clip']}: {result['frames']} frames, subject {result['subject']}, split {result['split']}"]
    lines += [*(f"{role}: {file}" for role, file in result["files"].items()), *result["problems"]]
    if result["bodies"]:
        best, *others = result["bodies"]
        fates = ["chosen", *("ghost" if body["score"] > best["score"] else "rejected" for body in others)]
        rows = [[b["id"], b["frames"], round(b["score"]), fate] for b, fate in zip([best, *others], fates, strict=True)]
        lines += ["", table([["body", "frames", "variance (mm²)", ""], *rows]), ""]
    lines += listed("Bad frames", spans(result["bad_frames"], "reason"), None)
    lines.append(f"Windows of {result['observed']} + {result['future']} frames: {counts(result['windows'])}")
    lines += listed("Dropped windows, by their last observed frame", spans(result["dropped"], "reason"), None)
    lines += listed("Crops", spans(result["crops"], "origin"), None)
    return "\n".join([*lines, f"Frames with features: {result['features']}"])
