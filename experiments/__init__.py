"""Comparing runs: sweeps over settings and seeds, and reports."""

from typing import TYPE_CHECKING

from posecast.core.lazy import lazy_exports

if TYPE_CHECKING:
    from .reporting.page import report
    from .sweeps import sweep

__all__ = ["report", "sweep"]
__getattr__ = lazy_exports(__name__, report=".reporting.page", sweep=".sweeps")
