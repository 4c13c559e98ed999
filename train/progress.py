"""How far a run has trained, and whether it has finished."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path

from .settings import TrainSettings
from .storage.tensors import BEST, CHECKPOINT, read_metadata

METRICS = "metrics.jsonl"
PATIENCE, EARLY_STOP = 5, 11  # epochs without a better validation loss, before the rate drops, and before stopping


@dataclass(kw_only=True)
class Progress:
    epoch: int = 0  # epochs finished
    batch: int = 0  # batches finished in the current epoch
    step: int = 0
    loss_sum: float = 0.0  # over those batches
    best_loss: float | None = None  # the lowest validation loss at the end of an epoch
    stalls: int = 0  # epochs since then
    cuts: int = 0  # times that the plateau schedule has lowered the rate
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each validation

    def end_epoch(self, val_loss: float) -> None:
        self.epoch, self.batch, self.loss_sum = self.epoch + 1, 0, 0.0
        if self.best_loss is None or val_loss < self.best_loss:
            self.best_loss, self.stalls = val_loss, 0
        else:
            self.stalls += 1
            self.cuts += self.stalls % PATIENCE == 0

    @property
    def is_validated(self) -> bool:
        return bool(self.history) and self.history[-1]["step"] == self.step

    def keeps_latest(self, keep: str) -> bool:
        """Return whether the latest weights forecast, and not those of the best epoch."""
        if keep == "last" or self.best_loss is None:
            return True
        return self.is_validated and self.history[-1]["val_loss"] < self.best_loss

    def finished(self, settings: TrainSettings) -> str | None:
        """Return a phrase that says why training has finished, or None if it has not."""
        if self.epoch >= settings.epochs:
            return f"epoch {self.epoch} was the last"
        if self.step >= (settings.steps or math.inf) and self.is_validated:
            return f"step {self.step} was the last"
        if settings.schedule == "plateau" and self.stalls >= EARLY_STOP:
            return f"the validation loss has not fallen for {self.stalls} epochs"
        return None


def read_progress(folder: Path) -> Progress:
    """Return the progress that a run's weights record, or rebuild it from metrics.jsonl if the weights are gone."""
    for path in (folder / CHECKPOINT, folder / BEST):
        if path.exists():
            return Progress(**read_metadata(path)["progress"])
    progress = Progress()
    for line in (folder / METRICS).read_text().splitlines() if (folder / METRICS).exists() else []:
        progress.history.append(row := json.loads(line))
        progress.step = row["step"]
        if row["epoch"] == progress.epoch + 1:
            progress.end_epoch(row["val_loss"])
    return progress
