"""Training and scoring forecasters. Importing this package, and opening a `Run`, does not import torch."""

from typing import TYPE_CHECKING

from posecast.core.lazy import lazy_exports

if TYPE_CHECKING:
    from .run import Run
    from .scoring.evaluation import evaluate
    from .trainer import train

__all__ = ["Run", "evaluate", "train"]
__getattr__ = lazy_exports(__name__, Run=".run", evaluate=".scoring.evaluation", train=".trainer")
