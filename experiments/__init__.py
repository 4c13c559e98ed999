"""Comparing runs: sweeps over settings and seeds, reports, and figures for a paper."""

from typing import TYPE_CHECKING

from posecast.core.lazy import lazy_exports

if TYPE_CHECKING:
    from .reporting.page import report
    from .reporting.strip import plot_window
    from .sweeps import sweep

__all__ = ["plot_window", "report", "sweep"]
__getattr__ = lazy_exports(__name__, plot_window=".reporting.strip", report=".reporting.page", sweep=".sweeps")
