"""The figures that the two papers print, for the runs that they can be set beside."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from posecast.train.run import Run


def published_figures(run: Run, protocol: str) -> dict[str, Any]:
    """`{action: {"at_ms": ...}}` and maybe `"loss"`. Empty unless protocol, window and model are the paper's."""
    s = run.settings
    if (
        (run.dataset, protocol, s.observed) != ("h36m", "p8", 10)
        or s.iaa
        or not s.residual
        or s.blocks not in (None, 12)
    ):
        return {}
    width = s.width or {"traj-gcn": 256, "tim": 223, "irb": 360}.get(s.model)
    figures: dict[str, Any] = {}
    for table in _printed()["table"]:
        if (table["model"], table["width"], table["future"]) == (s.model, width, s.future):
            for action, errors in table["errors"].items():
                figures[action] = {"at_ms": dict(zip(map(str, table["at_ms"]), errors, strict=True))}
            figures |= {"loss": table["loss"]} if "loss" in table else {}
    return figures


def published_mpjpe(run: Run) -> float | None:
    """The image-assisted attention paper's mean error for this variant. It names neither its joints nor its split."""
    s = run.settings
    variants = _printed()["mpjpe"].get(run.dataset, {}).get(s.model)
    if not variants or (s.observed, s.future) != (12, 30) or s.width or s.blocks or s.coefficients or s.control:
        return None
    return variants[s.iaa][s.iaa_layers - 1] if s.iaa else variants["plain"]


@cache
def _printed() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
