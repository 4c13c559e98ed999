"""The size and look of figures for a paper."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from posecast.motion.style import styled

COLUMN_INCHES, PAGE_INCHES = 3.25, 6.875  # of a two-column paper
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
PAPER: Any = {"font.size": 8, "axes.titlesize": 8, "axes.linewidth": 0.6, "lines.linewidth": 1.2, "savefig.dpi": 200}


class PaperFigure(Figure):
    """A figure as wide as a column or a page. It shows in a notebook without pyplot, and embeds its fonts in a PDF."""

    def __init__(self, single_column: bool, height: float, **options: Any) -> None:
        super().__init__((COLUMN_INCHES if single_column else PAGE_INCHES, height), **options)

    def savefig(self, *args: Any, **options: Any) -> None:
        with paper_style():
            super().savefig(*args, **options)

    def render(self, kind: str) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format=kind)
        return content.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


@contextmanager
def paper_style() -> Iterator[None]:
    with styled(), matplotlib.rc_context(PAPER):
        yield


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shorten(name: str, length: int) -> str:
    """Cut a name in the middle, as names tend to differ at their ends."""
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"
