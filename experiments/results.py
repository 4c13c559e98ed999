"""What a sweep keeps in each run's folder, and its table of means over seeds. Needs no torch."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from posecast.core.files import write_atomically

RESULT = "result.json"


def read_result(folder: Path) -> dict[str, Any]:
    """Empty if there is none; it is then made again."""
    try:
        return json.loads((folder / RESULT).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def write_result(folder: Path, result: dict[str, Any]) -> None:
    write_atomically(folder / RESULT, json.dumps(result).encode())


def is_scored(folder: Path) -> bool:
    """Whether the run has been trained to its end, and scored there."""
    return bool(read_result(folder).get("finished"))


def spread(values: Sequence[float]) -> dict[str, float | None]:
    """The mean and the sample standard deviation, which one value does not have."""
    return {"mean": fmean(values), "std": stdev(values) if len(values) > 1 else None}


def summarise_seeds(results: Sequence[dict[str, Any]], at_ms: Sequence[int]) -> list[dict[str, Any]]:
    """A row for the runs that differ only in their seed."""
    variants: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        variants.setdefault(result["variant"], []).append(result)
    return [
        {
            "name": name,
            "seeds": len(runs),
            "unfinished": sum(not run["finished"] for run in runs),
            "mpjpe": spread([run["scores"]["mpjpe"] for run in runs]),
            "at_ms": {ms: spread([run["scores"]["at_ms"][ms] for run in runs]) for ms in map(str, at_ms)},
            "zero_velocity": runs[0]["scores"]["zero_velocity"]["mpjpe"],
            "paper": runs[0]["paper"],
        }
        for name, runs in variants.items()
    ]
