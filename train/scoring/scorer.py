"""Scoring a run, always beside zero velocity on the same windows."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from posecast.cache import Windows
from posecast.cache.manifest import DEFAULT_NAME, Manifest
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.settings import flag
from posecast.train.batches import Batch, Batches
from posecast.train.models import ZERO_VELOCITY, model_class
from posecast.train.models.model import Model, distances
from posecast.train.models.zero_velocity import ZeroVelocity
from posecast.train.run import IMAGE, POSE, Run
from posecast.train.runtime.distributed import ALONE, Team, join_team
from posecast.train.runtime.memory import free_bytes
from posecast.train.runtime.precision import accelerate
from posecast.train.settings import TrainSettings

from .protocols import choose_windows, horizons_ms
from .radius import COVERAGE, Radius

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
    with_features: bool | None = None,
    last_epochs: bool = False,
    partial: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """The JSON of `posecast evaluate`, for the folder `run`, or for zero velocity if that is None.

    `with_features` defaults to the run's. `last_epochs` averages the scores of the epochs that --keep-epochs kept.
    """
    trained, manifest = Run.open(run) if run else None, Manifest.open(cache, dataset, name)
    if trained:
        observed, future = _window_of(trained, manifest, observed, future)
        with_features = trained.needs_images or (
            trained.settings.with_features if with_features is None else with_features
        )
    with_features = bool(with_features)
    windows = Windows.of(
        manifest, split, observed=observed, future=future, with_features=with_features, partial=partial
    )
    windows.require_some()
    numbers = choose_windows(windows, protocol)
    with join_team(device) as (team, on):
        scorer = Scorer(manifest, windows, numbers, on, precision, team)
        baseline = errors = scorer.zero_velocity()
        actions, more = windows.index["action"][numbers], dict[str, Any]()
        if trained:
            kept = trained.kept_epochs() if last_epochs else [trained.kept_weights()]
            if not kept:
                raise SettingsError(
                    f"--last-epochs needs a run that finished an epoch with --keep-epochs; {run} has not"
                )
            measured = [scorer.score(trained, path if last_epochs else None) for path in kept]
            errors, more["radius"] = np.mean([each.errors for each in measured], axis=0), measured[0].radius
            more["uses_images"] = scorer.shows_images(trained)
            if more["uses_images"] and not trained.needs_images and not last_epochs:
                more["without_image"] = summarise(scorer.score(trained, images=False).errors, actions, windows)

    scores, zero_velocity = summarise(errors, actions, windows), summarise(baseline, actions, windows)
    return {
        "model": trained.settings.model if trained else ZERO_VELOCITY,
        "run": str(run) if run else None,
        "weights": [str(path.relative_to(trained.folder)) for path in kept] if trained else [],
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
        **more,
        "zero_velocity": zero_velocity,
    }


class Measured(NamedTuple):
    errors: Array  # (windows, future frames): the mean distance over joints
    radius: dict[str, float] | None  # the share of joints that it was to cover, the share it did, and its mean


@dataclass(frozen=True)
class Scorer:
    """Scores models on the windows `numbers`."""

    manifest: Manifest
    windows: Windows
    numbers: Array
    device: torch.device
    precision: str = "auto"
    team: Team = ALONE

    def zero_velocity(self) -> Array:
        still = ZeroVelocity(TrainSettings(**vars(self.windows.window)), self.windows.skeleton)
        return self.measure(still, self.batches(None)).errors

    def score(self, run: Run, weights: Path | None = None, images: bool = True) -> Measured:
        """With the run's radius, unless `weights` name others than it keeps or the windows reach beyond it."""
        images = images and self.shows_images(run)
        radius = (
            None if weights or self.windows.window.future > run.future else run.radii().get(IMAGE if images else POSE)
        )
        return self.measure(self.model(run, weights), self.batches(run if images else None), radius)

    def shows_images(self, run: Run) -> bool:
        return self.windows.with_features and run.uses_images

    def model(self, run: Run, weights: Path | None = None) -> Model:
        rolls_out = model_class(run.settings.model).rolls_out
        model = run.load_model(weights, self.windows.window.future if rolls_out else None).to(self.device)
        accelerate(model, self.device, len(self.numbers), self.precision)
        return model

    def batches(self, run: Run | None) -> Batches:
        """With the images that `run` takes, if one is given."""
        if not run:
            return self._frames
        if run.encoder != self.windows.encoder:
            raise PosecastError(
                f"{run.folder} needs features from {run.encoder}, and these are from {self.windows.encoder}"
            )
        for key in ("crop_source", "detector", "detector_pick"):
            if run.preparation[key] != self.manifest.settings[key]:
                log.warning("%s was trained on crops with %s %s", run.folder, flag(key), run.preparation[key])
        return self._frames.with_images(run.settings)

    @cached_property
    def _frames(self) -> Batches:
        return Batches(self.windows, self.device, free_bytes(self.device) // (2 * self.team.size))

    @torch.inference_mode()
    def forecast(self, model: Model, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The observed poses, the forecast and the truth.

        A model made for another window sees the last of the observed frames, and its forecast is cut.
        """
        (poses, images), window = batch, self.windows.window
        observed = poses[:, window.observed - model.observed : window.observed]
        return observed, model(observed, images)[:, : window.future], poses[:, window.observed :]

    def forecasts(self, model: Model, batches: Batches) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For this process's share of the windows, a batch at a time."""
        own = self.team.share(torch.from_numpy(self.numbers))
        return (self.forecast(model, batch) for batch in batches.in_order(BATCH[self.device.type], own))

    def measure(self, model: Model, batches: Batches, radius: Radius | None = None) -> Measured:
        scoring, joints, window = self.windows.scoring, self.windows.skeleton.joints, self.windows.window
        weights = [scoring.weights.get(joint, 1) / (scoring.joints or len(joints)) for joint in joints]
        share = torch.tensor(weights, device=self.device)
        radius = radius and Radius(*(part.to(self.device) for part in radius))
        errors = torch.zeros(len(self.numbers), window.future, device=self.device)
        sums = torch.zeros(2, dtype=torch.float64, device=self.device)
        rows = self.team.share(errors).split(BATCH[self.device.type])
        for own, (observed, forecast, truth) in zip(rows, self.forecasts(model, batches), strict=False):
            missed = distances(forecast, truth)
            own.copy_(missed @ share)
            if radius:
                reach = radius(observed, forecast)
                sums += torch.stack([(missed <= reach).sum(), reach.sum()])
        covered, mean_mm = (self.team.sum(sums) / (errors.numel() * len(joints))).tolist()
        about = {"coverage": COVERAGE, "covered": covered, "mean_mm": mean_mm} if radius else None
        return Measured(self.team.sum(errors).cpu().numpy(), about)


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
