"""The training loop.

The order of windows follows from the seed and the epoch, and dropout from the seed and the step. So a run
that stops anywhere and resumes takes the same steps as one that never stopped.
"""

import logging
import math
import sys
import time

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..cache import PosecastError
from .batches import Batches
from .clock import Clock
from .models.model import Model, distances
from .run import Progress, Run
from .settings import TrainSettings

log = logging.getLogger(__name__)

CUT_AFTER, STOP_AFTER = 5, 11  # epochs without a better validation loss
DROP_AT_STEP, DROP_FACTOR = 30_000, 1 / 30
VALIDATION_COST = 0.4  # of a window, relative to training on it


def fit(run: Run, training: Batches, validation: Batches, clock: Clock) -> Progress:
    settings, device = run.settings, training.device
    assert settings.batch_size
    torch.manual_seed(settings.seed)
    model = run.new_model().to(device)
    optimiser = torch.optim.Adam(model.parameters(), weight_decay=settings.weight_decay, fused=True)
    progress = run.resume(model, optimiser)
    if progress is None:
        progress = Progress()
        model.calibrate(poses for poses, _ in training.in_order(1024))
    elif reason := finished(settings, progress):
        log.info("nothing to do: %s", reason)
        return progress
    else:
        log.info("resuming at step %d, in epoch %d", progress.step, progress.epoch + 1)

    def save() -> None:
        progress.seconds += clock.lap()
        run.save_checkpoint(model, optimiser, progress)

    first_step, began = progress.step, time.monotonic()
    reserve = 0.0  # seconds kept back for validating when time runs out
    while True:
        batches = shuffle(len(training), settings, progress.epoch, device)
        loss_sum = torch.tensor(progress.loss_sum, device=device)  # summed there: reading it would stall a GPU
        model.train()
        for numbers in tqdm(
            batches[progress.batch :],
            desc=f"epoch {progress.epoch + 1}",
            initial=progress.batch,
            total=len(batches),
            leave=False,
            disable=not sys.stderr.isatty(),
        ):
            seed_step(settings.seed, progress.step, device)
            optimiser.param_groups[0]["lr"] = learning_rate(settings, progress)
            loss, _ = model.loss(*training.gather(numbers))
            optimiser.zero_grad()
            (loss / model.loss_unit_mm).backward()
            if model.clip_norm:
                torch.nn.utils.clip_grad_norm_(model.parameters(), model.clip_norm, foreach=True)
            optimiser.step()
            loss_sum += loss.detach()
            progress.step += 1
            progress.batch += 1

            each_window = (time.monotonic() - began) / ((progress.step - first_step) * settings.batch_size)
            reserve = VALIDATION_COST * each_window * len(validation)
            if reserve > clock.budget / 4:
                reserve = 0.0  # the time is better spent on training
            if clock.signalled or clock.left < reserve or finished(settings, progress):
                break
            if clock.save_is_due() and progress.batch < len(batches):
                progress.loss_sum = loss_sum.item()
                save()

        progress.loss_sum = loss_sum.item()
        if not math.isfinite(progress.loss_sum):
            raise PosecastError("the loss is no longer finite: train a new --out with a lower --learning-rate")
        whole = progress.batch == len(batches)
        stopping = clock.signalled or clock.left < reserve
        if not clock.signalled and (whole or reserve or not stopping):
            val_loss = validate(model, validation, settings, progress, len(batches))
            if whole:
                end_epoch(progress, val_loss)
                run.save_epoch(model, progress)
        save()
        if reason := finished(settings, progress):
            log.info("finished: %s", reason)
            return progress
        if clock.signalled or clock.left < reserve:
            log.info("stopped at step %d; the same command resumes", progress.step)
            return progress


def shuffle(windows: int, settings: TrainSettings, epoch: int, device: torch.device) -> list[Tensor]:
    """An epoch's batches. Batch norm cannot take a last one of a single window."""
    assert settings.batch_size
    order = torch.from_numpy(np.random.default_rng([settings.seed, epoch]).permutation(windows))
    return [batch for batch in order.to(device).split(settings.batch_size) if len(batch) > 1]


def seed_step(seed: int, step: int, device: torch.device) -> None:
    generator = torch.default_generator
    if device.type == "cuda":
        generator = torch.cuda.default_generators[device.index or 0]
    generator.manual_seed(int(np.random.SeedSequence([seed, step]).generate_state(1)[0]))


def learning_rate(settings: TrainSettings, progress: Progress) -> float:
    factor = {
        "plateau": 0.1**progress.cuts,
        "decay": settings.decay ** ((progress.epoch + 1) // 2),
        "drop": DROP_FACTOR if progress.step >= DROP_AT_STEP else 1.0,
    }
    return settings.learning_rate * factor[settings.schedule]


def end_epoch(progress: Progress, val_loss: float) -> None:
    progress.epoch, progress.batch, progress.loss_sum = progress.epoch + 1, 0, 0.0
    if progress.best_loss is None or val_loss < progress.best_loss:
        progress.best_loss, progress.stalls = val_loss, 0
    else:
        progress.stalls += 1
        progress.cuts += progress.stalls % CUT_AFTER == 0


def finished(settings: TrainSettings, progress: Progress) -> str | None:
    """Why the run is over, if it is."""
    if progress.epoch >= settings.epochs:
        return f"{progress.epoch} epochs are done"
    if settings.steps and progress.step >= settings.steps:
        return f"{progress.step} steps are done"
    if settings.schedule == "plateau" and progress.stalls >= STOP_AFTER:
        return f"the validation loss has not fallen for {progress.stalls} epochs"
    return None


@torch.no_grad()
def validate(model: Model, batches: Batches, settings: TrainSettings, progress: Progress, steps: int) -> float:
    """Log the losses so far, and return the validation loss. An epoch has `steps` steps."""
    assert settings.batch_size
    model.eval()
    sums = torch.zeros(2, dtype=torch.float64, device=batches.device)
    for poses, images in batches.in_order(max(settings.batch_size, 32)):
        loss, forecast = model.loss(poses, images)
        sums += len(poses) * torch.stack([loss, distances(forecast, poses[:, model.observed :]).mean()])
    val_loss, val_mpjpe = (sums / len(batches)).tolist()
    row = {
        "epoch": progress.epoch + progress.batch / steps,
        "step": progress.step,
        "learning_rate": learning_rate(settings, progress),
        "train_loss": progress.loss_sum / progress.batch,
        "val_loss": val_loss,
        "val_mpjpe": val_mpjpe,
    }
    progress.history.append(row)
    log.info(
        "epoch %(epoch).4g: training loss %(train_loss).2f, validation loss %(val_loss).2f, "
        "validation error %(val_mpjpe).2f mm",
        row,
    )
    return float(val_loss)
