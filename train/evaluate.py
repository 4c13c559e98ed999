"""Scoring a run, always beside zero velocity on the same windows."""

import logging
import os
from typing import Any

import numpy as np
import torch

from ..cache import PosecastError, Windows
from ..cache.errors import SettingsError
from ..cache.manifest import DEFAULT_NAME, Manifest
from ..cache.settings import flag
from ..cache.shard import Array
from .batches import Batches
from .memory import free_bytes
from .models import ZERO_VELOCITY, model_class
from .models.model import Model, distances
from .models.zero_velocity import ZeroVelocity
from .protocols import choose_windows
from .run import Run
from .settings import TrainSettings
from .start import choose_device

log = logging.getLogger(__name__)

BATCH = {"cpu": 32, "cuda": 1024}  # on a CPU, one whose activations stay in cache


def evaluate(
    cache: str | os.PathLike[str],
    dataset: str,
    run: str | os.PathLike[str] | None = None,
    *,
    name: str = DEFAULT_NAME,
    split: str = "test",
    protocol: str = "all",
    observed: int | None = None,
    future: int | None = None,
    with_features: bool = False,
    last_epochs: bool = False,
    partial: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """The JSON of `posecast evaluate`, for the folder `run`, or for zero velocity if that is None.

    `last_epochs` averages the scores of the epochs that --keep-epochs kept.
    """
    on, trained = choose_device(device), Run.open(run) if run else None
    if trained:
        manifest = Manifest.open(cache, dataset, name)
        observed, future = _window_of(trained, manifest, observed, future)
        with_features = with_features or trained.settings.with_features
    windows = Windows(
        cache, dataset, split, name=name, observed=observed, future=future, with_features=with_features, partial=partial
    )
    windows.require_some()
    numbers = choose_windows(windows, protocol)
    gated = bool(trained and trained.settings.iaa)
    if trained and gated and trained.encoder != windows.encoder:
        raise PosecastError(f"{run} needs features from {trained.encoder}, and these are from {windows.encoder}")
    if trained and gated:
        for key in ("crop_source", "detector", "detector_pick"):
            if trained.preparation[key] != manifest.settings[key]:
                log.warning("%s was trained on crops with %s %s", run, flag(key), trained.preparation[key])
    batches = Batches(windows, on, free_bytes(on) // 2, images=gated)

    still = ZeroVelocity(TrainSettings(**vars(windows.window)), windows.skeleton)
    baseline = errors = frame_errors(still, batches, numbers, 1024)
    if trained:
        kept = trained.epoch_weights() if last_epochs else [trained.kept_weights()]
        if not kept:
            raise SettingsError(f"--last-epochs needs a run that finished an epoch with --keep-epochs; {run} has not")
        models = (trained.load_model(path, windows.window.future).to(on) for path in kept)
        errors = np.mean([frame_errors(model, batches, numbers, BATCH[on.type]) for model in models], axis=0)

    actions = windows.index["action"][numbers]
    scores, zero_velocity = summarise(errors, actions, windows), summarise(baseline, actions, windows)
    return {
        "model": trained.settings.model if trained else ZERO_VELOCITY,
        "run": str(run) if run else None,
        "weights": [path.name for path in kept] if trained else [],
        "dataset": dataset,
        "split": split,
        "protocol": protocol,
        "joints": windows.scoring.joints or len(windows.skeleton.joints),
        "mean_over": "actions" if windows.scoring.takes else "windows",
        "actions": list(scores["per_action"]),
        **vars(windows.window),
        "with_features": with_features,
        "fingerprint": windows.fingerprint,
        **scores,
        "zero_velocity": zero_velocity,
    }


@torch.inference_mode()
def frame_errors(model: Model, batches: Batches, numbers: Array, size: int) -> Array:
    """The mean distance over joints, as (windows, future frames)."""
    scoring, joints = batches.windows.scoring, batches.windows.skeleton.joints
    weights = [scoring.weights.get(joint, 1) / (scoring.joints or len(joints)) for joint in joints]
    share = torch.tensor(weights, device=batches.device)
    errors = torch.empty(len(numbers), model.future, device=batches.device)
    for rows, (poses, images) in zip(
        errors.split(size), batches.in_order(size, torch.from_numpy(numbers)), strict=True
    ):
        rows.copy_(distances(model(poses[:, : model.observed], images), poses[:, model.observed :]) @ share)
    return errors.cpu().numpy()


def summarise(errors: Array, actions: Array, windows: Windows) -> dict[str, Any]:
    def figures(curve: Array, count: int) -> dict[str, Any]:
        horizons = [str(round(1000 * k / windows.fps)) for k in range(1, len(curve) + 1)]
        running = np.cumsum(curve) / np.arange(1, len(curve) + 1)
        return {
            "windows": count,
            "mpjpe": float(curve.mean()),
            "at_ms": dict(zip(horizons, curve.tolist(), strict=True)),
            "mean_up_to_ms": dict(zip(horizons, running.tolist(), strict=True)),
        }

    present, counts = np.unique(actions, return_counts=True)
    curves = np.stack([errors[actions == action].mean(axis=0, dtype=np.float64) for action in present])
    overall = np.average(curves, axis=0, weights=None if windows.scoring.takes else counts)
    per_action = {
        windows.actions[action]: figures(curve, count)
        for action, curve, count in zip(present, curves, counts.tolist(), strict=True)
    }
    return figures(overall, len(errors)) | {"per_action": per_action}


def _window_of(run: Run, manifest: Manifest, observed: int | None, future: int | None) -> tuple[int | None, int | None]:
    """The window to score a run on. A model that rolls out covers at least the prepared future."""
    settings, ours, theirs = run.settings, run.skeleton, manifest.skeleton
    if (ours.joints, ours.root, run.fps) != (theirs.joints, theirs.root, manifest.fps):
        raise PosecastError(f"{run.folder} was trained on {run.dataset}, which has another skeleton or frame rate")
    if observed not in (None, settings.observed):
        raise SettingsError(f"{run.folder} takes --observed {settings.observed}")
    if model_class(settings.model).rolls_out:
        return settings.observed, future or max(settings.future or 0, manifest.settings["future"])
    if future not in (None, settings.future):
        raise SettingsError(f"{run.folder} forecasts --future {settings.future}")
    return settings.observed, settings.future
