"""Scoring a run, always beside zero velocity on the same windows."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cache import PosecastError, Windows
from ..cache.errors import SettingsError
from ..cache.manifest import DEFAULT_NAME, Manifest
from ..cache.settings import flag
from ..cache.shard import Array
from .batches import Batch, Batches
from .memory import free_bytes
from .models import ZERO_VELOCITY, model_class
from .models.model import Model, distances
from .models.zero_velocity import ZeroVelocity
from .protocols import choose_windows, horizons_ms
from .run import Run
from .settings import TrainSettings
from .speed import accelerate
from .team import ALONE, Team, join_team

log = logging.getLogger(__name__)

BATCH = {"cpu": 64, "cuda": 1024}  # on a CPU, one whose activations stay in cache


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
    precision: str = "auto",
) -> dict[str, Any]:
    """The JSON of `posecast evaluate`, for the folder `run`, or for zero velocity if that is None.

    `last_epochs` averages the scores of the epochs that --keep-epochs kept.
    """
    trained, manifest = Run.open(run) if run else None, Manifest.open(cache, dataset, name)
    if trained:
        observed, future = _window_of(trained, manifest, observed, future)
        with_features = with_features or trained.settings.with_features
    windows = Windows.of(
        manifest, split, observed=observed, future=future, with_features=with_features, partial=partial
    )
    windows.require_some()
    numbers = choose_windows(windows, protocol)
    with join_team(device) as (team, on):
        scorer = Scorer(manifest, windows, numbers, on, precision, team)
        baseline = errors = scorer.zero_velocity()
        if trained:
            kept = trained.epoch_weights() if last_epochs else [trained.kept_weights()]
            if not kept:
                raise SettingsError(
                    f"--last-epochs needs a run that finished an epoch with --keep-epochs; {run} has not"
                )
            errors = np.mean([scorer.errors(trained, path) for path in kept], axis=0)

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


@dataclass(frozen=True)
class Scorer:
    """Gives errors on the windows `numbers` as (windows, future frames): the mean distance over joints."""

    manifest: Manifest
    windows: Windows
    numbers: Array
    device: torch.device
    precision: str = "auto"
    team: Team = ALONE

    def zero_velocity(self) -> Array:
        still = ZeroVelocity(TrainSettings(**vars(self.windows.window)), self.windows.skeleton)
        return self.measure(still, self.batches(None), 1024)

    def errors(self, run: Run, weights: Path | None = None) -> Array:
        model = self.model(run, weights)
        accelerate(model, self.device, len(self.numbers), self.precision)
        return self.measure(model, self.batches(run), BATCH[self.device.type])

    def model(self, run: Run, weights: Path | None = None) -> Model:
        rolls_out = model_class(run.settings.model).rolls_out
        return run.load_model(weights, self.windows.window.future if rolls_out else None).to(self.device)

    def batches(self, run: Run | None) -> Batches:
        """With the images that `run` takes, if it takes any."""
        if run and run.image_size:
            if run.encoder != self.windows.encoder:
                raise PosecastError(
                    f"{run.folder} needs features from {run.encoder}, and these are from {self.windows.encoder}"
                )
            for key in ("crop_source", "detector", "detector_pick"):
                if run.preparation[key] != self.manifest.settings[key]:
                    log.warning("%s was trained on crops with %s %s", run.folder, flag(key), run.preparation[key])
        room = free_bytes(self.device) // (2 * self.team.size)
        return Batches(self.windows, self.device, room, run.settings if run else None)

    @torch.inference_mode()
    def forecast(self, model: Model, batch: Batch) -> Tensor:
        """A model made for another window sees the last of the observed frames, and its forecast is cut."""
        (poses, images), window = batch, self.windows.window
        return model(poses[:, window.observed - model.observed : window.observed], images)[:, : window.future]

    def measure(self, model: Model, batches: Batches, size: int) -> Array:
        scoring, joints, window = self.windows.scoring, self.windows.skeleton.joints, self.windows.window
        weights = [scoring.weights.get(joint, 1) / (scoring.joints or len(joints)) for joint in joints]
        share = torch.tensor(weights, device=self.device)
        errors = torch.zeros(len(self.numbers), window.future, device=self.device)
        own = self.team.share(torch.from_numpy(self.numbers))
        for rows, batch in zip(self.team.share(errors).split(size), batches.in_order(size, own), strict=False):
            rows.copy_(distances(self.forecast(model, batch), batch[0][:, window.observed :]) @ share)
        return self.team.sum(errors).cpu().numpy()


def summarise(errors: Array, actions: Array, windows: Windows) -> dict[str, Any]:
    def figures(curve: Array, count: int) -> dict[str, Any]:
        horizons = list(map(str, horizons_ms(len(curve), windows.fps)))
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
    run.require_same_body(manifest.skeleton, manifest.fps)
    settings = run.settings
    if observed not in (None, settings.observed):
        raise SettingsError(f"{run.folder} takes --observed {settings.observed}")
    if model_class(settings.model).rolls_out:
        return settings.observed, future or max(settings.future or 0, manifest.settings["future"])
    if future not in (None, settings.future):
        raise SettingsError(f"{run.folder} forecasts --future {settings.future}")
    return settings.observed, settings.future
