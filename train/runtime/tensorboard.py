"""Learning curves for TensorBoard, if that is installed."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

CURVES = ("train_loss", "val_loss", "val_mpjpe", "learning_rate")


@cache
def _is_installed() -> bool:
    if not (found := bool(find_spec("tensorboard"))):
        logging.getLogger(__name__).info("for curves in TensorBoard too, run `pip install tensorboard`")
    return found


@contextmanager
def tensorboard(folder: Path | None) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Gives a function that logs a row of a run's history under `folder`."""
    writers: list[Any] = []

    def add(row: dict[str, Any]) -> None:
        if folder and not writers and _is_installed():
            from torch.utils.tensorboard import SummaryWriter

            # Later rows are of a job that was killed before it saved.
            writers.append(SummaryWriter(folder / "tensorboard", purge_step=row["step"], flush_secs=10))
        for writer in writers:
            for name in CURVES:
                writer.add_scalar(name, row[name], row["step"])

    try:
        yield add
    finally:
        for writer in writers:
            writer.close()
