"""From a request to train to a loop that is ready: settings, data, checks, the run folder."""

import logging
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ..cache import PosecastError, Windows
from ..cache.errors import SettingsError
from ..cache.manifest import DEFAULT_NAME, Manifest
from ..cache.settings import flag, resolve_device
from ..cache.shard import fingerprint
from .batches import Batches
from .clock import Clock
from .loop import fit
from .memory import GB, check_step_fits, free_bytes
from .run import Progress, Run
from .settings import LENGTH_OPTIONS, TrainSettings, choose_settings, default_batch_size

log = logging.getLogger(__name__)


def choose_device(asked: str) -> torch.device:
    return torch.device(resolve_device(asked, torch.cuda.device_count() if torch.cuda.is_available() else 0))


def train(
    cache: str | os.PathLike[str],
    dataset: str,
    out: str | os.PathLike[str],
    *,
    name: str = DEFAULT_NAME,
    minutes: float | None = None,
    device: str = "auto",
    partial: bool = False,
    **given: Any,
) -> Progress:
    """Train into the folder `out`, or resume the run that is there. `given` are fields of `TrainSettings`."""
    clock, on = Clock(minutes), choose_device(device)
    manifest = Manifest.open(cache, dataset, name)
    earlier = Run.open(out) if Path(out, "run.json").exists() else None
    settings = _resumed(earlier, given) if earlier else choose_settings(dataset, manifest.settings, given)

    window = {"observed": settings.observed, "future": settings.future}
    splits = [
        Windows(cache, dataset, split, name=name, with_features=settings.with_features, partial=partial, **window)
        for split in ("train", "val")
    ]
    training, validation = splits
    training.require_some(2)  # batch norm needs two
    validation.require_some()
    batch_size = settings.batch_size or default_batch_size(dataset, on.type == "cuda", len(training))
    run = Run(
        folder=Path(out),
        settings=replace(settings, batch_size=batch_size),
        dataset=dataset,
        skeleton=manifest.skeleton,
        fps=manifest.fps,
        preparation=manifest.settings,
        encoder=training.encoder,
        image_size=training.features.shape[1] if settings.iaa else 0,
        fingerprint=fingerprint([windows.fingerprint for windows in splits]),
    )
    if earlier and earlier.fingerprint != run.fingerprint:
        raise PosecastError(
            f"{out} was trained on other windows than {manifest.folder} holds now: "
            "restore that preparation, or choose a new --out"
        )

    with torch.device("meta"):
        outline = run.new_model()
    free = free_bytes(on)
    step_size = min(batch_size, len(training))
    needed = check_step_fits(outline, len(run.skeleton.joints), run.image_size, step_size, free, on.type)
    room = int(0.8 * (free - needed))
    train_batches = Batches(training, on, room, images=bool(settings.iaa))
    val_batches = Batches(validation, on, room - train_batches.held, images=bool(settings.iaa))

    log.info("settings: %s", " ".join(f"{k}={v}" for k, v in asdict(run.settings).items() if v is not None))
    log.info(
        "%s parameters; %s training and %s validation windows; about %.1f of %.1f GB free on %s",
        *(f"{count:,}" for count in (sum(p.numel() for p in outline.parameters()), *map(len, splits))),
        (needed + train_batches.held + val_batches.held) / GB,
        free / GB,
        on,
    )
    run.save()
    with clock.stopping_on_signals():
        progress = fit(run, train_batches, val_batches, clock)
    if clock.signalled:  # saved; whatever was to follow this run must not start
        raise KeyboardInterrupt
    return progress


def _resumed(run: Run, given: dict[str, Any]) -> TrainSettings:
    stored = asdict(run.settings)
    for key, value in given.items():
        if key not in LENGTH_OPTIONS and (key not in stored or value != stored[key]):
            raise SettingsError(
                f"{run.folder} was started with {flag(key)} {stored.get(key)}, not {value}: "
                "leave the flag out to resume, or choose a new --out"
            )
    return replace(run.settings, **given)
