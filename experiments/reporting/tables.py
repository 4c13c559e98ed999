"""The report's tables, and their CSV and LaTeX forms. A name that a user chose stays text in both."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from posecast.cache.manifest import SPLITS
from posecast.experiments.results import spread
from posecast.train.scoring.radius import COVERAGE

from .comparison import Comparison, Variant
from .differences import Difference

Cell = str | int | float | dict[str, Any] | None  # a dict is a mean and a deviation
USUAL_MS = ("80", "160", "320", "400", "560", "1000")
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
LATEX |= {character: "\\" + character for character in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def shown(self) -> list[list[str]]:
        return [[_shown(cell) for cell in row] for row in self.rows]

    def csv(self) -> bytes:
        """With all digits, and a column of its own for each deviation."""
        spreads = [isinstance(cell, dict) for cell in (self.rows or [self.header])[0]]
        header = [
            part for name, two in zip(self.header, spreads, strict=True) for part in [name, f"{name} sd"][: 1 + two]
        ]
        rows: list[list[Any]] = [
            [part for cell in row for part in (cell.values() if isinstance(cell, dict) else [cell])]
            for row in self.rows
        ]
        text = io.StringIO()
        csv.writer(text).writerows([map(_no_formula, row) for row in [header, *rows]])
        return text.getvalue().encode("utf-8-sig", "replace")

    def latex(self) -> bytes:
        """A tabular for the booktabs package."""
        lines = [
            " & ".join("".join(LATEX.get(c, c) for c in " ".join(cell.split())) for cell in row) + r" \\"
            for row in (self.header, *self.shown())
        ]
        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        parts = [begin, r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}", ""]
        return "\n".join(parts).encode(errors="replace")


def errors_table(comparison: Comparison) -> Table:
    every = list(comparison.zero_velocity.scores[0]["at_ms"])
    horizons = [ms for ms in USUAL_MS if ms in every]
    if len(horizons) < 4:
        horizons = list(dict.fromkeys(every[max(len(every) * part // 6 - 1, 0)] for part in (1, 2, 4, 6)))
    rows = []
    for variant in (*comparison.variants, comparison.zero_velocity):
        columns = [[s["mpjpe"] for s in variant.scores], *([s["at_ms"][ms] for s in variant.scores] for ms in horizons)]
        rows.append([variant.name, len(variant.runs) or None, *map(spread, columns)])
    return Table(["model", "seeds", "MPJPE (mm)", *(f"{ms} ms" for ms in horizons)], rows)


def differences_table(found: Sequence[Difference]) -> Table:
    rows = [[d.variant.name, d.baseline.name, d.mm, *(d.interval or (None, None))] for d in found]
    return Table(["model", "minus", "difference (mm)", "95% from", "95% to"], rows)  # type: ignore[arg-type]


def radius_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [v.name, spread([100 * r["covered"] for r in v.radii]), spread([r["mean_mm"] for r in v.radii])]
        for v in comparison.variants
        if v.radii
    ]
    return Table(["model", f"joints within the {COVERAGE:.0%} radius (%)", "mean radius (mm)"], rows)


def action_errors(variant: Variant) -> dict[str, float]:
    return {a: fmean(s["per_action"][a]["mpjpe"] for s in variant.scores) for a in variant.scores[0]["per_action"]}


def actions_table(comparison: Comparison) -> Table:
    variants = [*comparison.variants, comparison.zero_velocity]
    columns = list(map(action_errors, variants))
    counted = comparison.zero_velocity.scores[0]["per_action"]
    rows = [[action, own["windows"], *(column[action] for column in columns)] for action, own in counted.items()]
    return Table(["action", "windows", *(variant.name for variant in variants)], rows)


def runs_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = []
    for variant in comparison.variants:
        for run, progress, scores in zip(variant.runs, variant.progress, variant.scores, strict=True):
            s = run.settings
            gate = (
                f", gate {s.iaa} x {s.iaa_layers}" * bool(s.iaa)
                + f", images {'fused' if run.uses_images else 'ignored'}" * s.fuse_images
            )
            gate += f", {s.control}" * bool(s.control)
            state = "finished" if progress.finished(s) else "unfinished"
            about: list[Cell] = [s.model + gate, f"{s.observed} + {s.future}", run.fingerprint[:8], state]
            seconds = progress.seconds + (run.twin.progress().seconds if s.fuse_images and run.twin.has_weights else 0)
            rows.append([run.folder.absolute().name, *about, progress.step, seconds / 60, scores["mpjpe"]])
    return Table(["run", "model", "frames", "data", "state", "steps", "minutes", "MPJPE (mm)"], rows)


def accounting_table(status: dict[str, Any]) -> Table:
    """From the JSON of `status`."""
    counts = {f"clips: {fate}": count for fate, count in status["clips"].items()}
    for key in ("windows", "windows_with_features"):
        counts |= {f"{key}: {split}": status[key][split] for split in SPLITS}
    counts |= {f"windows dropped: {reason}": count for reason, count in status["windows_dropped"].items()}
    return Table(["what", "count"], [[name.replace("_", " "), count] for name, count in counts.items() if count])


def _shown(cell: Cell) -> str:
    if isinstance(cell, dict):
        return _shown(cell["mean"]) + ("" if cell["std"] is None else f" ± {_shown(cell['std'])}")
    if isinstance(cell, int | float):
        return f"{cell:,}" if isinstance(cell, int) else f"{cell:.2f}"
    return cell or ""


def _no_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r\n]", cell) else cell
