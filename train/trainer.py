"""From a request to train to a loop that is ready: settings, data, checks, the run folder."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from posecast.cache import Windows
from posecast.cache.manifest import DEFAULT_NAME, Manifest
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import locked, remove_stale
from posecast.core.hashing import fingerprint
from posecast.core.settings import flag

from .batches import Batches
from .loop import fit
from .progress import Progress, is_finished
from .run import Run
from .runtime.distributed import Team, join_team
from .runtime.memory import GB, check_step_fits, free_bytes
from .runtime.stopping import Clock
from .runtime.tensorboard import tensorboard
from .scoring.calibration import calibrate
from .settings import LENGTH_OPTIONS, TrainSettings, choose_settings, default_batch_size

log = logging.getLogger(__name__)


def train(
    cache: str | os.PathLike[str],
    dataset: str,
    out: str | os.PathLike[str],
    *,
    name: str = DEFAULT_NAME,
    minutes: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    partial: bool = False,
    **given: Any,
) -> Progress:
    """Train into the folder `out`, or resume the run that is there. `given` are fields of `TrainSettings`."""
    clock = Clock(minutes)
    with join_team(device) as (team, on):
        manifest = Manifest.open(cache, dataset, name)
        started = started_run(Path(out))
        settings = settings_for(started, manifest, given)
        training, validation = learning_windows(manifest, settings, partial)
        training.require_some(2 * team.size)  # batch norm needs two
        validation.require_some()
        batch_size = settings.batch_size or default_batch_size(
            dataset, on.type == "cuda", len(training), settings.model
        )
        if batch_size < 2 * team.size:
            raise SettingsError(f"--batch-size is shared by {team.size} processes: give at least {2 * team.size}")
        run = Run(
            folder=Path(out),
            settings=replace(settings, batch_size=batch_size),
            dataset=dataset,
            skeleton=manifest.skeleton,
            fps=manifest.fps,
            preparation=manifest.settings,
            encoder=training.encoder,
            image_size=training.features.shape[1] if settings.takes_images else 0,
            fingerprint=fingerprint([training.fingerprint, validation.fingerprint]),
            description=manifest.description,
            shards=str(manifest.folder),
            bones_mm=_typical_bones_mm(training),
        )
        if started and started.fingerprint != run.fingerprint:
            raise PosecastError(
                f"{out} was trained on other windows than {manifest.folder} holds now: "
                "restore that preparation, or choose a new --out"
            )
        batches = _load(run, training, validation, on, team)
        busy = f"another job is training {out}: wait for it, or choose a new --out"
        with locked(run.folder / ".lock", busy) if team.leads else nullcontext(), clock.stopping_on_signals():
            if team.leads:
                run.save()
            if settings.fuse_images and not is_finished(run.folder, settings):
                log.info("first without the image, for the error that it must beat")
                if team.leads:
                    run.forget_radii()
                    run.twin.save()
                _fit(run.twin, [split.with_images(run.twin.settings) for split in batches], clock, team, precision)
                log.info("now with the image")  # if it is time to stop, for the one step that gives the run weights
            progress = _fit(run, batches, clock, team, precision)
            del batches  # calibrating holds its own
            if team.leads and not clock.interrupted and not run.radii():
                calibrate(run, manifest, validation, on, precision)
            team.wait()
    if clock.interrupted:  # saved; whatever was to follow this run must not start
        raise KeyboardInterrupt
    return progress


def _fit(run: Run, batches: Sequence[Batches], clock: Clock, team: Team, precision: str) -> Progress:
    if team.leads:
        remove_stale(run.folder)
    with tensorboard(run.folder if team.leads else None) as plot:
        return fit(run, batches[0], batches[1], clock, team, precision, plot)


def learning_windows(manifest: Manifest, settings: TrainSettings, partial: bool = False) -> tuple[Windows, Windows]:
    """The training and the validation windows of a run with these settings."""
    wanted: dict[str, Any] = {key: getattr(settings, key) for key in ("observed", "future", "with_features")}
    return Windows.of(manifest, "train", partial=partial, **wanted), Windows.of(
        manifest, "val", partial=partial, **wanted
    )


def _typical_bones_mm(windows: Windows) -> float:
    poses = windows.positions.take(windows.index["row"][:: max(len(windows) // 100, 1)])[:, 0]
    return float(np.median(windows.skeleton.bone_lengths(poses).sum(axis=-1)))


def _load(run: Run, training: Windows, validation: Windows, on: torch.device, team: Team) -> tuple[Batches, Batches]:
    """Check that a step fits in memory, hold what else fits, and say what is about to run."""
    assert run.settings.batch_size
    with torch.device("meta"):
        outline = run.new_model()
    free = free_bytes(on) // (team.size if on.type == "cpu" else 1)
    step_size = min(run.settings.batch_size, len(training))
    needed = check_step_fits(outline, len(run.skeleton.joints), run.image_size, step_size, free, on.type, team.size)
    room = int(0.8 * (free - needed))
    train_batches = Batches(training, on, room).with_images(run.settings)
    val_batches = Batches(validation, on, room - train_batches.held).with_images(run.settings)

    log.info("settings: %s", " ".join(f"{k}={v}" for k, v in asdict(run.settings).items() if v is not None))
    log.info(
        "%s parameters; %s training and %s validation windows; about %.1f of %.1f GB free on %s%s",
        *(f"{count:,}" for count in (sum(p.numel() for p in outline.parameters()), len(training), len(validation))),
        (needed + train_batches.held + val_batches.held) / GB,
        free / GB,
        on,
        f", in each of {team.size} processes" if team.size > 1 else "",
    )
    return train_batches, val_batches


def started_run(out: Path) -> Run | None:
    return Run.open(out) if (out / "run.json").exists() else None


def settings_for(run: Run | None, manifest: Manifest, given: Mapping[str, Any]) -> TrainSettings:
    """The settings that `run` goes on with, or that a new one starts with."""
    if not run:
        return choose_settings(manifest.dataset, manifest.settings, given)
    stored = asdict(run.settings)
    for key, value in given.items():
        if key not in LENGTH_OPTIONS and (key not in stored or value != stored[key]):
            raise SettingsError(
                f"{run.folder} was started with {flag(key)} {stored.get(key)}, not {value}: "
                "leave the flag out to resume, or choose a new --out"
            )
    return replace(run.settings, **given)
