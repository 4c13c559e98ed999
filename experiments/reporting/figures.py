"""The report's charts."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from posecast.motion.style import BETTER, WORSE

from .comparison import Comparison
from .variants import Variant

WIDTH, ROW_HEIGHT, ONE_COLUMN = 9, 0.18, 30  # inches, and the most actions in a single column


def render(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()


def horizon(comparison: Comparison) -> Figure:
    figure, (axes,) = _with_legend_room(comparison.variants, 1)
    lines = []
    for number, variant in enumerate(comparison.rows):
        ms = list(map(int, variant.scores[0].summary["at_ms"]))
        curves = np.array([list(scores.summary["at_ms"].values()) for scores in variant.scores])
        style = _style(number) if variant.runs else {"color": "black", "linestyle": ":"}
        lines += axes.plot(ms, curves.mean(axis=0), marker="." if len(ms) == 1 else "", **style)
        if len(curves) > 1:
            mean, deviation = curves.mean(axis=0), curves.std(axis=0, ddof=1)
            axes.fill_between(ms, mean - deviation, mean + deviation, color=style["color"], alpha=0.2, linewidth=0)
    axes.set(xlabel="Horizon (ms)", ylabel="Error at that frame (mm)", xlim=(0, None), ylim=(0, None))
    _legend(figure, lines, comparison.rows)
    return figure


def learning(comparison: Comparison) -> Figure:
    figure, panels = _with_legend_room(comparison.variants, 2)
    titles = {"train_loss": "Training loss, each model's own (mm)", "val_mpjpe": "Validation error (mm)"}
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        lines = []
        for number, variant in enumerate(comparison.variants):
            for history in (run.progress().history for run in variant.runs):
                epochs, values = ([row[name] for row in history] for name in ("epoch", key))
                (line,) = axes.plot(epochs, values, marker="." if len(epochs) < 20 else "", **_style(number))
            lines.append(line)
        axes.set(xlabel="Epoch", ylabel=title, xlim=(0, None))
    _legend(figure, lines, comparison.variants)
    return figure


def actions(variant: Variant, baseline: Variant) -> Figure:
    """Draw a bar for each action, sorted, in as many columns as keep the names legible."""
    ours, theirs = variant.action_errors(), baseline.action_errors()
    changes = sorted((ours[action] - theirs[action], action) for action in ours)
    columns = 1 if len(changes) <= ONE_COLUMN else 2
    rows = -(-len(changes) // columns)
    figure = Figure((WIDTH + 2 * (columns - 1), max(1.3 + ROW_HEIGHT * rows, 2.4)), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, columns, sharex=True, squeeze=False)[0]):
        values, names = zip(*changes[column * rows : (column + 1) * rows], strict=True)
        axes.barh(range(len(values)), values, color=[BETTER if value < 0 else WORSE for value in values])
        axes.set_yticks(range(len(names)), [_short(name, 60) for name in names], fontsize=9)
        axes.set(ylim=(rows - 0.4, -0.6), xlabel="Difference (mm)", axisbelow=True)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.grid(axis="x")
    title = f"MPJPE of {_short(variant.name, 60)} minus {_short(baseline.name, 60)}: negative where the first is better"
    figure.suptitle(textwrap.fill(title, 100), fontsize=10)
    return figure


def _with_legend_room(variants: Sequence[Variant], panels: int) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, 4 + 0.11 * len(variants)), layout="constrained")
    row = figure.subplots(1, panels, squeeze=False)[0]
    for axes in row:
        axes.grid()
    return figure, row


def _legend(figure: Figure, lines: Sequence[Any], variants: Sequence[Variant]) -> None:
    names = [_short(variant.name, 55) for variant in variants]
    figure.legend(lines, names, loc="outside lower center", ncols=2, fontsize=9)


def _style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", "-.")[number // 10 % 3]}


def _short(name: str, length: int) -> str:
    """Cut a name in the middle, as names tend to differ at their ends."""
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"
