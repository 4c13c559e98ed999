"""Raw files to shards."""

from typing import TYPE_CHECKING

from posecast.core.lazy import lazy_exports

if TYPE_CHECKING:
    from .inspect.check import check
    from .preparation import prepare

__all__ = ["check", "prepare"]
__getattr__ = lazy_exports(__name__, check=".inspect.check", prepare=".preparation")
