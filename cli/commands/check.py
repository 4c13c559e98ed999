"""The `check` command."""

from pathlib import Path
from typing import Any

import click

from posecast.cli import options
from posecast.cli.text import counts, duration, listed, size, table
from posecast.core.devices import Machine
from posecast.pipeline import preparation


@click.command(epilog="Example: posecast check clips --raw recordings")
@options.preparation
@options.raw
@options.recipe
@options.settings(*preparation.SETTINGS, Machine)
@click.option("--seconds", default=10.0, show_default=True, help="Seconds to spend on trying files; inf tries all.")
@options.as_json
def check(dataset: str, cache: Path, name: str, raw: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Try the files before preparing them.

    Shows what was found and understood, what is missing, and the disk and time to expect. For your own recordings it
    prints a clips.toml to start from.
    """
    from posecast.pipeline.inspect.check import check

    report = check(cache, dataset, raw, name=name, **options.given(flags))
    options.show(report, as_json, _as_text)
    if report["unreadable"]:
        raise SystemExit(1)


def _as_text(report: dict[str, Any]) -> str:
    lines = []
    if report["found"]:
        splits = {"split by time" if split == "time" else split: count for split, count in report["splits"].items()}
        lines += [f"Found: {counts(report['found'])}", f"Clips in each split: {counts(splits)}"]
        lines += [f"Tried: {counts(report['tried'])}"]
    lines += report["understood"]
    lines += listed("Missing from a whole download", report["missing"])
    if report["found"].get("videos") or not report["clips_toml"]:
        lines += listed("Clips without video", report["without_video"], 3)
    lines += listed("Files without a skeleton", report["without_skeleton"])
    lines += listed("Unreadable", report["unreadable"], None)
    for name, present in report["weights"].items():
        lines.append(f"Weights of {name}: " + ("present" if present else "absent; `posecast fetch` gets them"))
    lines += report["notes"]
    if report["expected"]:
        rows = [
            [name, size(cost["bytes"]), "unknown" if cost["seconds"] is None else duration(cost["seconds"])]
            for name, cost in report["expected"].items()
        ]
        lines += ["", table([[f"To expect from scratch, with --jobs {report['workers']}", "disk", "time"], *rows])]
    if report["clips_toml"]:
        lines += ["", "# clips.toml", report["clips_toml"]]
    return "\n".join(lines)


COMMANDS = [check]
