"""Synthetic downloads in the real formats, for the demo, the tests and the benchmarks."""

from typing import TYPE_CHECKING

from posecast.core.lazy import lazy_exports

if TYPE_CHECKING:
    from .downloads import write_downloads

__all__ = ["write_downloads"]
__getattr__ = lazy_exports(__name__, write_downloads=".downloads")
