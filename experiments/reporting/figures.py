"""The report's figures."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from .comparison import Comparison, Variant
from .tables import action_errors

# Names are drawn as they are, never as mathematics. Type 42 fonts are what publishers ask for.
STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 10}
STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "grid.alpha": 0.3, "legend.frameon": False}
BETTER, WORSE = "#0072b2", "#d55e00"
WIDTH, ROW_HEIGHT, ONE_COLUMN = 9, 0.18, 30  # inches, and the most actions in a single column


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        yield


def render(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()


def horizon(comparison: Comparison) -> Figure:
    figure, (axes,) = _with_legend_room(comparison.variants, 1)
    variants, lines = [*comparison.variants, comparison.zero_velocity], []
    for number, variant in enumerate(variants):
        ms = list(map(int, variant.scores[0]["at_ms"]))
        curves = np.array([list(scores["at_ms"].values()) for scores in variant.scores])
        style = _style(number) if variant.runs else {"color": "black", "linestyle": ":"}
        lines += axes.plot(ms, curves.mean(axis=0), marker="." * (len(ms) == 1), **style)
        if len(curves) > 1:
            mean, deviation = curves.mean(axis=0), curves.std(axis=0, ddof=1)
            axes.fill_between(ms, mean - deviation, mean + deviation, color=style["color"], alpha=0.2, linewidth=0)
    axes.set(xlabel="Horizon (ms)", ylabel="Error at that frame (mm)", xlim=(0, None), ylim=(0, None))
    _legend(figure, lines, variants)
    return figure


def learning(comparison: Comparison) -> Figure:
    figure, panels = _with_legend_room(comparison.variants, 2)
    titles = {"train_loss": "Training loss, each model's own (mm)", "val_mpjpe": "Validation error (mm)"}
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        lines = []
        for number, variant in enumerate(comparison.variants):
            for progress in variant.progress:
                epochs, values = ([row[name] for row in progress.history] for name in ("epoch", key))
                (line,) = axes.plot(epochs, values, linewidth=1, marker="." * (len(epochs) < 20), **_style(number))
            lines.append(line)
        axes.set(xlabel="Epoch", ylabel=title, xlim=(0, None))
    _legend(figure, lines, comparison.variants)
    return figure


def actions(variant: Variant, baseline: Variant) -> Figure:
    """A bar for each action, sorted, in as many columns as keep the names legible."""
    ours, theirs = action_errors(variant), action_errors(baseline)
    changes = sorted((ours[action] - theirs[action], action) for action in ours)
    columns = 1 if len(changes) <= ONE_COLUMN else 2
    rows = -(-len(changes) // columns)
    figure = Figure((WIDTH + 2 * (columns - 1), max(1.3 + ROW_HEIGHT * rows, 2.4)), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, columns, sharex=True, squeeze=False)[0]):
        values, names = zip(*changes[column * rows : (column + 1) * rows], strict=True)
        axes.barh(range(len(values)), values, color=[BETTER if value < 0 else WORSE for value in values])
        axes.set_yticks(range(len(names)), [_short(name, 60) for name in names], fontsize=9)
        axes.set(ylim=(rows - 0.4, -0.6), xlabel="Difference (mm)")
        axes.axvline(0, color="black", linewidth=0.8)
        axes.grid(axis="x")
        axes.set_axisbelow(True)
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
    figure.legend(
        lines, [_short(variant.name, 55) for variant in variants], loc="outside lower center", ncols=2, fontsize=9
    )


def _style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", "-.")[number // 10 % 3]}


def _short(name: str, most: int) -> str:
    """Cut in the middle, as names tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
