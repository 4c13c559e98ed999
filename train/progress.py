"""How far a run is, and what follows from that: its learning rate and its end. Needs no torch."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .settings import TrainSettings

CHECKPOINT, TWIN = "checkpoint.safetensors", "without-image"
BLIND = "best-without-image.safetensors"  # what a run of format 3 has in place of a twin
CUT_AFTER, STOP_AFTER = 5, 11  # epochs without a better validation loss
DROP_AT_STEP, DROP_FACTOR = 30_000, 1 / 30
RISING = 0.05  # of a cycle


@dataclass(kw_only=True)
class Progress:
    epoch: int = 0  # epochs finished
    batch: int = 0  # batches finished in the next one
    step: int = 0
    loss_sum: float = 0.0  # over those batches
    best_loss: float | None = None  # the lowest validation loss at the end of an epoch
    stalls: int = 0  # epochs since then
    cuts: int = 0  # of the rate, by the plateau schedule
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation

    def learning_rate(self, settings: TrainSettings, epoch_steps: int) -> float:
        done = (self.step + 0.5) / min(settings.steps or math.inf, settings.epochs * epoch_steps)
        factor = {
            "cycle": max(min(done / RISING, (1 - done) / (1 - RISING)), 0),
            "plateau": 0.1**self.cuts,
            "decay": settings.decay ** ((self.epoch + 1) // 2),
            "drop": DROP_FACTOR if self.step >= DROP_AT_STEP else 1.0,
        }
        return settings.learning_rate * factor[settings.schedule]

    def steps_left(self, settings: TrainSettings) -> int | None:
        return max(settings.steps - self.step, 0) if settings.steps else None

    @property
    def is_validated(self) -> bool:
        return bool(self.history) and self.history[-1]["step"] == self.step

    def end_epoch(self, val_loss: float) -> None:
        self.epoch, self.batch, self.loss_sum = self.epoch + 1, 0, 0.0
        if self.best_loss is None or val_loss < self.best_loss:
            self.best_loss, self.stalls = val_loss, 0
        else:
            self.stalls += 1
            self.cuts += self.stalls % CUT_AFTER == 0

    def finished(self, settings: TrainSettings) -> str | None:
        """Why the run is over, if it is."""
        if self.epoch >= settings.epochs:
            return f"{self.epoch} epochs are done"
        if self.steps_left(settings) == 0 and self.is_validated:
            return f"{self.step} steps are done"
        if settings.schedule == "plateau" and self.stalls >= STOP_AFTER:
            return f"the validation loss has not fallen for {self.stalls} epochs"
        return None


def stored_settings(folder: Path) -> TrainSettings | None:
    """None if `folder` holds no run, or a damaged one."""
    try:
        return TrainSettings(**json.loads((folder / "run.json").read_bytes())["settings"])
    except (OSError, KeyError, TypeError, ValueError):
        return None


def is_finished(folder: Path, settings: TrainSettings | None = None) -> bool:
    """Whether the run in `folder` and its twin have ended, by `settings` or its own. A damaged one has not."""
    settings = settings or stored_settings(folder)
    if not settings or not _has_ended(folder, settings):
        return False
    twinless = not settings.fuse_images or ((folder / BLIND).exists() and not (folder / TWIN).exists())
    return twinless or _has_ended(folder / TWIN, settings)


def _has_ended(folder: Path, settings: TrainSettings) -> bool:
    import safetensors

    try:
        with safetensors.safe_open(folder / CHECKPOINT, "np") as file:
            return bool(Progress(**json.loads(file.metadata()["progress"])).finished(settings))
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError):
        return False
