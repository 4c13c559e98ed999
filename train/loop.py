"""The training loop.

The order of windows follows from the seed and the epoch, and dropout and augmentation from the seed and the step.
So a run that stops anywhere and resumes takes the same steps as one that never stopped.
"""

import logging
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from posecast.core.errors import PosecastError

from .augment import Augmenter
from .batches import Batches
from .ema import Average
from .models.model import Model, distances
from .progress import Progress
from .run import Run
from .runtime.distributed import Team
from .runtime.precision import accelerate
from .runtime.stopping import Clock
from .settings import TrainSettings
from .step import Step

log = logging.getLogger(__name__)

VALIDATION_COST = 0.4  # of a window, relative to training on it
MAX_CALIBRATED = 250_000  # windows; neighbours overlap, so more would only delay the start


def fit(
    run: Run,
    training: Batches,
    validation: Batches,
    clock: Clock,
    team: Team,
    precision: str,
    plot: Callable[[dict[str, Any]], None],
) -> Progress:
    settings, device = run.settings, training.device
    assert settings.batch_size
    torch.manual_seed(settings.seed)
    model = run.new_model().to(device)
    log.info("computing in %s", accelerate(model, device, len(training), precision))
    step, average = Step(model, settings, device, team), Average(model, settings.average)
    progress = run.resume(model, step.optimiser, average) or Progress()
    if reason := progress.finished(settings):
        log.info("nothing to do: %s", reason)
        return progress
    if progress.step:
        log.info("resuming at step %d, in epoch %d", progress.step, progress.epoch + 1)
    else:
        model.calibrate(map(training.poses, training.spaced(MAX_CALIBRATED).split(1024)))

    def add_up_losses() -> None:
        progress.loss_sum = team.sum(loss_sum).item() / team.size
        if not math.isfinite(progress.loss_sum):
            raise PosecastError("the loss is no longer finite: train a new --out with a lower --learning-rate")

    def save() -> None:
        progress.seconds += clock.lap()
        if team.leads:
            run.save_checkpoint(model, step.optimiser, average, progress)

    gather = Augmenter(training, settings)
    first_step, began = progress.step, time.monotonic()
    while True:
        batches = shuffle(len(training), settings, progress.epoch, team)
        loss_sum = torch.tensor(progress.loss_sum, device=device)  # summed there: reading it would stall a GPU
        model.train()
        for numbers in tqdm(
            batches[progress.batch :][: progress.steps_left(settings)],
            desc=f"epoch {progress.epoch + 1}",
            initial=progress.batch,
            total=len(batches),
            leave=False,
            disable=not (team.leads and sys.stderr.isatty()),
        ):
            seed_step([settings.seed, progress.step, team.rank], device)
            own = team.share(numbers)
            weight = len(own) * team.size / len(numbers)  # so that every window counts alike
            loss_sum += step(gather(own), progress.learning_rate(settings, len(batches)), weight)
            average.update(progress.step)
            progress.step += 1
            progress.batch += 1

            each_window = (time.monotonic() - began) / ((progress.step - first_step) * settings.batch_size)
            clock.keep_back(VALIDATION_COST * each_window * len(validation))
            if clock.look(team).stop:
                break
            if clock.seen.save:
                add_up_losses()
                with average.applied():
                    save()

        add_up_losses()
        whole = progress.batch >= len(batches)
        with average.applied():
            scores = validate(model, validation, settings, clock, team) if whole or clock.seen.can_validate else None
            if scores:
                note(scores, progress, settings, len(batches))
            if scores and whole:
                progress.end_epoch(scores["val_loss"])
                if team.leads:
                    run.save_epoch(model, progress)
            save()
        if scores:
            plot(progress.history[-1])
        clock.look(team)
        if reason := progress.finished(settings):
            log.info("finished: %s", reason)
            return progress
        if clock.seen.stop:
            log.info("stopped at step %d; the same command resumes", progress.step)
            return progress


def shuffle(windows: int, settings: TrainSettings, epoch: int, team: Team) -> list[Tensor]:
    """An epoch's batches. Batch norm needs two windows in each process, which the last one may lack."""
    assert settings.batch_size
    order = torch.from_numpy(np.random.default_rng([settings.seed, epoch]).permutation(windows))
    return [batch for batch in order.split(settings.batch_size) if len(batch) >= 2 * team.size]


def seed_step(seeds: list[int], device: torch.device) -> None:
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[torch.cuda.current_device()].manual_seed(seed)


@torch.no_grad()
def validate(
    model: Model, batches: Batches, settings: TrainSettings, clock: Clock, team: Team
) -> dict[str, float] | None:
    """The mean loss and error over all windows, or None if a signal came first."""
    assert settings.batch_size
    team.share_statistics(model.eval())
    sums = torch.zeros(3, dtype=torch.float64, device=batches.device)
    for poses, images in batches.in_order(max(settings.batch_size, 32), team.share(torch.arange(len(batches)))):
        if clock.signalled:
            break
        loss, forecast = model.loss(poses, images)
        error = distances(forecast, poses[:, model.observed :]).mean()
        sums += len(poses) * torch.stack([torch.ones_like(loss), loss, error])
    windows, loss, error = team.sum(sums).tolist()
    if team.any(clock.signalled)[0]:
        return None
    return {"val_loss": loss / windows, "val_mpjpe": error / windows, "val_windows": round(windows)}


def note(scores: dict[str, float], progress: Progress, settings: TrainSettings, steps: int) -> None:
    """Add a row to the history. An epoch has `steps` steps."""
    row = {
        "epoch": progress.epoch + progress.batch / steps,
        "step": progress.step,
        "learning_rate": progress.learning_rate(settings, steps),
        "train_loss": progress.loss_sum / progress.batch,
        **scores,
    }
    progress.history.append(row)
    log.info(
        "epoch %(epoch).4g: training loss %(train_loss).2f, validation loss %(val_loss).2f, "
        "validation error %(val_mpjpe).2f mm",
        row,
    )
