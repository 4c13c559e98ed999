"""The training loop.

The order of windows follows from the seed and the epoch, and dropout and augmentation from the seed and the step.
So a run that stops anywhere and resumes takes the same steps as one that never stopped.
"""

import logging
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from posecast.core.errors import PosecastError
from posecast.core.files import remove_stale, write_atomically
from posecast.core.progress import progress_bar

from .data.augment import Augmenter
from .data.batches import Batches
from .models.model import Model
from .resuming import started_run, upgraded
from .run import Run
from .runtime.state import TrainingState
from .runtime.stopping import Stopper
from .runtime.tensorboard import tensorboard
from .schedules import learning_rate
from .scoring.calibration import calibrate
from .scoring.scorer import Scorer
from .storage.tensors import BEST
from .transfer import load_initial_weights

log = logging.getLogger(__name__)

MAX_INITIAL_WINDOWS = 250_000  # for a model's initial statistics; windows overlap, so more would add little
ROW = "epoch %(epoch).4g: training loss %(train_loss).2f, validation loss %(val_loss).2f, error %(val_mpjpe).2f mm"


@dataclass(frozen=True)
class Trainer:
    """A trainer fits runs of one model on one set of windows. `files` are written into each run's folder."""

    model: type[Model]
    training: Batches
    validation: Scorer
    stopper: Stopper
    files: dict[str, bytes]

    def start(self, run: Run, started: Run | None) -> Run:
        """Write the folder of `run`. Refuse if the folder no longer holds `started`, the run read from it earlier."""
        group = self.stopper.group
        group.barrier()
        if group.is_main:
            if started_run(run) != started:
                raise PosecastError(f"another job has changed {run} meanwhile: run the command again")
            remove_stale(run.folder)
            for name, content in self.files.items():
                write_atomically(run / name, content)
            upgraded(run).save()
        group.barrier()
        return Run.open(run)

    def fit(self, run: Run, with_radius: bool = True) -> None:
        """Train until the run is finished or has to stop, and fit its radius."""
        if (reason := run.progress().finished(run.settings)) and (run / BEST).exists():
            log.info("nothing to do: %s", reason)
        else:
            self._train(run)
        if with_radius and self.stopper.group.is_main and not self.stopper.interrupted and not run.radius():
            calibrate(run, self.validation)
        self.stopper.group.barrier()

    def _train(self, run: Run) -> None:
        settings, stopper, group = run.settings, self.stopper, self.stopper.group
        state = TrainingState(run, self.model, group, len(self.training), self.validation.precision)
        if state.restore():
            log.info("resuming at step %d, in epoch %d", state.progress.step, state.progress.epoch + 1)
        elif settings.init:
            for network in {state.network, state.ema}:
                load_initial_weights(network, run)
            if not (scores := self._validate(state)):
                return
            log.info("before fine-tuning: validation loss %(val_loss).2f, error %(val_mpjpe).2f mm", scores)
            state.keep_as_best(scores["val_loss"])  # so that fine-tuning never ends worse than it started
        else:
            state.network.model.initialise(self.training.sample(MAX_INITIAL_WINDOWS))
        progress, augment = state.progress, Augmenter(self.training.with_images(run), settings.augmentations)
        if progress.finished(settings):  # training is over, and only best.safetensors was missing
            return state.save(0)
        with tensorboard(run.folder if group.is_main else None, progress.step) as plot:
            while True:
                epoch_steps = self._train_epoch(state, augment)
                if not stopper.interrupted and (scores := self._validate(state)):
                    row = {
                        "epoch": progress.epoch + progress.batch / epoch_steps,
                        "step": progress.step,
                        "learning_rate": learning_rate(settings, progress, epoch_steps),
                        "train_loss": progress.loss_sum / progress.batch,
                    }
                    progress.history.append(row | scores)
                    log.info(ROW, row | scores)
                    plot(row | scores)
                    if progress.batch >= epoch_steps:
                        state.end_epoch(scores["val_loss"])
                state.save(stopper.lap())
                if reason := progress.finished(settings):
                    return log.info("finished: %s", reason)
                if stopper.should_stop():
                    return log.info("stopped at step %d; the same command resumes", progress.step)

    def _train_epoch(self, state: TrainingState, augment: Augmenter) -> int:
        """Train until the epoch ends or the run must stop, and return the number of steps in a whole epoch."""
        settings, progress, group = state.run.settings, state.progress, self.stopper.group
        order = torch.from_numpy(np.random.default_rng([settings.seed, progress.epoch]).permutation(len(self.training)))
        batches = [batch for batch in order.split(settings.batch_size) if len(batch) >= 2 * group.size]
        left = batches[progress.batch :][: settings.steps and settings.steps - progress.step]
        bar = {"desc": f"epoch {progress.epoch + 1}", "initial": progress.batch, "total": len(batches), "leave": False}
        for numbers in progress_bar(left, **bar, delay=2, disable=not group.is_main):
            group.adjust_threads()
            group.seed(settings.seed, progress.step)
            own = group.share(numbers)
            weight = len(own) * group.size / len(numbers)  # so that every window counts alike
            state.step(augment(own), learning_rate(settings, progress, len(batches)), weight)
            if self.stopper.should_stop():
                break
            if self.stopper.save_is_due:
                state.save(self.stopper.lap())
        return len(batches)

    def _validate(self, state: TrainingState) -> dict[str, float] | None:
        """Return the validation loss and MPJPE of the EMA weights, or None if a signal interrupted validation."""
        network, group = state.evaluated(), self.stopper.group
        loss_sum = torch.zeros((), dtype=torch.float64, device=group.device)

        def forecast(poses: Tensor, image: Tensor | None) -> Tensor:
            loss, future = network(poses, image)
            loss_sum.add_(len(poses) * loss)
            return future

        scores = self.validation.measure(forecast, state.run, stop=lambda: self.stopper.signalled)
        loss, windows = group.sum(loss_sum).item(), len(scores.by_window)
        if self.stopper.should_stop() and self.stopper.interrupted:
            return None
        if not math.isfinite(loss):
            raise PosecastError("the validation loss is not finite: train a new --out with a lower --learning-rate")
        return {"val_loss": loss / windows, "val_mpjpe": scores.mpjpe, "val_windows": windows}
