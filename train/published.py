"""The figures that the inception residual block paper prints, for the runs that they can be set beside."""

import tomllib
from pathlib import Path
from typing import Any

from .run import Run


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
    for table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["table"]:
        if (table["model"], table["width"], table["future"]) == (s.model, width, s.future):
            for action, errors in table["errors"].items():
                figures[action] = {"at_ms": dict(zip(map(str, table["at_ms"]), errors, strict=True))}
            figures |= {"loss": table["loss"]} if "loss" in table else {}
    return figures
