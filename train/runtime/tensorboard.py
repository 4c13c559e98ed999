"""Learning curves for TensorBoard, if that is installed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

CURVES = ("train_loss", "val_loss", "val_mpjpe", "learning_rate")


@contextmanager
def tensorboard(folder: Path | None, step: int) -> Iterator[Callable[[dict[str, float]], object]]:
    """Yield a function that logs a row of history. Rows that a killed job logged after `step` are dropped."""
    if not folder or not find_spec("tensorboard"):
        yield lambda row: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder / "tensorboard", purge_step=step + 1, flush_secs=10) as writer:
        yield lambda row: [writer.add_scalar(name, row[name], row["step"]) for name in CURVES]
