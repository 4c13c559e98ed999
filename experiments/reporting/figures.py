"""The report's charts."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from posecast.motion.style import BETTER, WORSE

from .comparison import Comparison
from .style import COLOURS, PaperFigure, colour, paper_style, shorten
from .variants import Variant

ROW_INCHES = 0.15  # the height of a bar, or of a line of the legend
CHARACTERS_AN_INCH = 15
MAX_BARS_IN_A_PANEL = 30
DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))


@paper_style()
def horizon(comparison: Comparison, single_column: bool) -> PaperFigure:
    """Draw the error at each frame, with a band of one standard deviation over seeds."""
    figure = PaperFigure(single_column, 2.1 if single_column else 2.9, layout="constrained")
    axes, lines = figure.subplots(), []
    styles = [*map(_style, range(len(comparison.variants))), *({"color": "0.3", "linestyle": s} for s in (":", "--"))]
    for variant, style in zip(comparison.rows, styles, strict=True):
        ms = list(map(int, variant.scores[0].summary["at_ms"]))
        curves = np.array([list(scores.summary["at_ms"].values()) for scores in variant.scores])
        lines += axes.plot(ms, curves.mean(axis=0), marker="." if len(ms) == 1 else "", **style)
        if len(curves) > 1:
            mean, deviation = curves.mean(axis=0), curves.std(axis=0, ddof=1)
            axes.fill_between(ms, mean - deviation, mean + deviation, color=style["color"], alpha=0.2, linewidth=0)
    axes.set(xlabel="Horizon (ms)", ylabel="Error at that frame (mm)", xlim=(0, None), ylim=(0, None))
    axes.grid()
    _add_legend(figure, lines, comparison.rows)
    return figure


@paper_style()
def learning(comparison: Comparison, single_column: bool) -> PaperFigure:
    figure = PaperFigure(single_column, 3.6 if single_column else 2.6, layout="constrained")
    panels = figure.subplots(2) if single_column else figure.subplots(1, 2)
    titles = {"train_loss": "Training loss", "val_mpjpe": "Validation error (mm)"}
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        lines = {}
        for number, variant in enumerate(comparison.variants):
            for history in filter(None, (run.progress().history for run in variant.runs)):
                epochs, values = ([row[name] for row in history] for name in ("epoch", key))
                (lines[variant],) = axes.plot(epochs, values, marker="." if len(epochs) < 3 else "", **_style(number))
        axes.set(xlabel="Epoch", ylabel=title, xlim=(0, None))
        axes.grid()
    if lines:  # the pretrained run has no curve
        _add_legend(figure, list(lines.values()), list(lines))
    return figure


@paper_style()
def actions(variant: Variant, baseline: Variant, single_column: bool) -> PaperFigure:
    """Draw the MPJPE of `variant` minus `baseline` for each action as sorted bars, in one or two panels."""
    ours, theirs = variant.action_errors(), baseline.action_errors()
    changes = sorted((ours[action] - theirs[action], action) for action in ours)
    panels = 1 if single_column or len(changes) <= MAX_BARS_IN_A_PANEL else 2
    rows = -(-len(changes) // panels)
    figure = PaperFigure(single_column, 1 + ROW_INCHES * max(rows, 3), layout="constrained")
    characters = int(figure.get_figwidth() * CHARACTERS_AN_INCH)
    for panel, axes in enumerate(figure.subplots(1, panels, sharex=True, squeeze=False)[0]):
        values, names = zip(*changes[panel * rows : (panel + 1) * rows], strict=True)
        axes.barh(range(len(values)), values, color=[BETTER if value < 0 else WORSE for value in values])
        axes.set_yticks(range(len(names)), [shorten(name, characters * 3 // (5 * panels)) for name in names], size=7)
        axes.set(ylim=(rows - 0.4, -0.6), xlabel="MPJPE difference (mm)", axisbelow=True)
        axes.axvline(0, color="black", linewidth=0.6)
        axes.grid(axis="x")
    title = f"{shorten(variant.name, 45)} minus {shorten(baseline.name, 45)}"
    figure.suptitle(textwrap.fill(title, characters), size=8)
    return figure


def _add_legend(figure: PaperFigure, lines: Sequence[Any], variants: Sequence[Variant]) -> None:
    """Add a legend below, in as many columns as fit, and make the figure that much higher."""
    characters, line_characters = int(figure.get_figwidth() * CHARACTERS_AN_INCH), 6
    names = [shorten(variant.name, characters - line_characters) for variant in variants]
    columns = characters // (max(map(len, names)) + line_characters)
    figure.legend(lines, names, loc="outside lower center", ncols=columns, columnspacing=1.2)
    figure.set_figheight(figure.get_figheight() + 1.15 * ROW_INCHES * -(-len(names) // columns))


def _style(number: int) -> dict[str, Any]:
    return {"color": colour(number), "linestyle": DASHES[number // len(COLOURS) % len(DASHES)]}
