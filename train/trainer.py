"""`train`: from a request to a run folder with trained weights and a radius."""

import logging
import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from posecast.cache import Windows
from posecast.cache.manifest import DEFAULT_NAME, Manifest
from posecast.core.errors import SettingsError
from posecast.core.files import locked
from posecast.motion.axes import handedness

from .configure import configure, recipe_keywords
from .data.batches import Batches
from .data.windows import data_fingerprint, learning_windows
from .fusion import fit_fused
from .loop import Trainer
from .own_model import check_own_model
from .resuming import resumed_run, started_run
from .run import Run
from .runtime.distributed import ProcessGroup, process_group
from .runtime.memory import plan_memory
from .runtime.stopping import Stopper
from .scoring.scorer import Scorer
from .settings import Config
from .storage.provenance import PROVENANCE, seen_in_training
from .storage.tensors import BEST, PLAIN_FOLDER
from .transfer import fine_tuning_run

log = logging.getLogger(__name__)

CPU_BATCH = 64
MIN_BATCH, MIN_STEPS = 16, 32  # a default batch is halved, down to MIN_BATCH, until an epoch has MIN_STEPS steps


def train(
    cache: str | os.PathLike[str],
    dataset: str,
    out: str | os.PathLike[str],
    *,
    name: str = DEFAULT_NAME,
    recipe: str | os.PathLike[str] | None = None,
    minutes: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    partial: bool = False,
    **given: Any,
) -> Run:
    """Train a forecaster into the folder `out`, or resume the run that is there, and return the run.

    The keywords are named like the flags of `posecast train`, and override `recipe`. `model` may also be a
    `torch.nn.Module` class, and `options` is a dict of its options. A signal saves the run and raises
    KeyboardInterrupt, so that the caller does not go on as if training had finished.
    """
    with process_group(device) as group:
        stopper = Stopper(minutes, group)
        manifest, started = Manifest.open(cache, dataset, name), started_run(out)
        config = configure(manifest, recipe_keywords(recipe, dataset, given), started)
        training, validation = learning_windows(manifest, config.settings, partial)
        training.require_some(2 * group.size)  # batch norm needs two windows in each process
        fingerprint = data_fingerprint(training, validation)
        if started:
            run = resumed_run(started, config, fingerprint, len(training))
        else:
            run = new_run(Path(out), config, manifest, training, fingerprint, group)
        if run.settings.init and not started:
            run = fine_tuning_run(run, manifest, config.model_class)
        if (run.settings.batch_size or 0) < 2 * group.size:
            raise SettingsError(f"--batch-size is shared by {group.size} processes: give at least {2 * group.size}")
        seen, validation = seen_in_training(run, manifest, training, validation)
        files = {PROVENANCE: seen.to_bytes()}
        files |= check_own_model(run, config.model_class, training) if run.is_own_model else {}

        log.info("settings: %s", " ".join(f"{k}={v}" for k, v in run.config.flat.items() if v is not None))
        log.info("%d training and %d validation windows", len(training), len(validation))
        run = replace(run, missing=run.missing or (str(training.missing) if training.missing else None))
        if training.missing:
            log.warning("the preparation is incomplete: %s", training.missing)
        parameters, room = plan_memory(run, config.model_class, len(training), group)
        scorer = Scorer(manifest, validation, np.arange(len(validation)), group, precision, room // 4)
        trainer = Trainer(config.model_class, Batches(training, group.device, room * 3 // 4), scorer, stopper, files)
        busy = f"another job is training {out}: wait for it, or choose a new --out"
        with locked(run / ".lock", busy) if group.is_main else nullcontext(), stopper.catching_signals():
            run = trainer.start(replace(run, parameters=parameters), started)
            if run.settings.fuse_images:
                fit_fused(trainer, run)
            else:
                trainer.fit(run)
    for note in (run := Run.open(out)).notes:
        log.warning("%s", note)
    return run


def new_run(
    out: Path, config: Config, manifest: Manifest, training: Windows, fingerprint: str, group: ProcessGroup
) -> Run:
    """Return the record of a run that starts now. Nothing is written yet."""
    settings, model, on_gpu = config.settings, config.model_class, group.device.type == "cuda"
    batch_size = model.default_batch(settings) or (manifest.traits.gpu_batch if on_gpu else CPU_BATCH)
    while batch_size > MIN_BATCH and len(training) < MIN_STEPS * batch_size:
        batch_size //= 2
    poses = training.positions.take(training.index["row"][:: max(len(training) // 100, 1)])[:, 0]
    return Run(
        folder=out,
        settings=replace(settings, batch_size=settings.batch_size or batch_size),
        options=config.options,
        model_code=config.model_code,
        init_weights=config.init_weights,
        batch_size_given=settings.batch_size is not None,
        weights=f"{PLAIN_FOLDER}/{BEST}" if settings.fuse_images else BEST,
        uses_images=config.takes_images and not settings.fuse_images,
        future=max(settings.future, manifest.settings["future"]) if model.rolls_out else settings.future,
        dataset=manifest.dataset,
        skeleton=manifest.skeleton,
        fps=manifest.fps,
        up=manifest.up,
        weights_up=manifest.up,
        bones_mm=float(np.median(manifest.skeleton.bone_lengths(poses).sum(axis=-1))),
        handedness=handedness(poses, manifest.skeleton),
        image_size=training.features.shape[1] if config.takes_images else 0,
        encoder=training.encoder,
        preparation=manifest.settings,
        description=manifest.description,
        shards=str(manifest.folder),
        fingerprint=fingerprint,
    )
