"""The look that all of posecast's figures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib

# Names are drawn as they are, never as mathematics. Type 42 fonts are what publishers ask for.
STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 10}
STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "grid.alpha": 0.3, "legend.frameon": False}
BETTER, WORSE = "#0072b2", "#d55e00"


@contextmanager
def styled() -> Iterator[None]:
    """Apply `STYLE` to the figures that are made inside."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        yield
