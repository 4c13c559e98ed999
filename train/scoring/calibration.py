"""What the validation windows say of a trained run: its radius, and whether its image is worth using."""

import logging
from pathlib import Path

import numpy as np
import torch

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.core.arrays import Array
from posecast.train.models.model import distances
from posecast.train.run import IMAGE, POSE, Run

from .radius import Radius
from .scores import Scorer
from .significance import MIN_CLIPS, paired, units_of

log = logging.getLogger(__name__)

MAX_WINDOWS = 2048  # neighbours overlap, so more would add little


def calibrate(run: Run, manifest: Manifest, windows: Windows, device: torch.device, precision: str) -> None:
    """`windows` are the run's validation windows."""
    if run.future > windows.window.future:  # it is rolled out beyond what it learned on
        windows = Windows.of(
            manifest, "val", observed=run.observed, future=run.future, with_features=windows.with_features, partial=True
        )
    numbers = np.linspace(0, len(windows) - 1, min(len(windows), MAX_WINDOWS)).astype(int)
    scorer = Scorer(manifest, windows, numbers, device, precision)
    units = units_of(scorer)[1] if len(windows) else numbers
    if len(set(units)) < MIN_CLIPS:
        lacks = "gets no radius" + " and will ignore images" * run.settings.fuse_images
        log.warning(
            "this run %s: that takes %d validation clips of %d frames", lacks, MIN_CLIPS, run.observed + run.future
        )
        return

    def fit(weights: Path, images: bool) -> tuple[Radius, Array]:
        """The radius, and each window's error."""
        parts = zip(*scorer.forecasts(scorer.model(run, weights), scorer.batches(run if images else None)), strict=True)
        observed, forecast, truth = (torch.cat(part).cpu() for part in parts)
        return Radius.fit(observed, forecast, truth), distances(forecast, truth).mean(dim=(1, 2)).numpy()

    radius, errors = fit(run.best_weights(), bool(run.image_size))
    if not run.settings.fuse_images:
        run.save_radii({IMAGE if run.image_size else POSE: radius})
        return
    # Beating its twin alone could be the luck of training, and beating itself alone could be a poor blind forecast.
    plain_radius, plain_errors = fit(run.plain_weights(), False)
    blind_radius, blind_errors = fit(run.best_weights(), False)
    intervals = [paired([errors], [other], units, np.ones(len(units)))[1] for other in (plain_errors, blind_errors)]
    helps = all(interval and interval[1] < 0 for interval in intervals)
    log.info(
        "validation error %.2f mm with the image, %.2f with it withheld, and %.2f with the plain weights: %s",
        *(each.mean() for each in (errors, blind_errors, plain_errors)),
        "it helps" if helps else "no sure gain, so this run will ignore images",
    )
    run.save_radii({IMAGE: radius, POSE: blind_radius} if helps else {POSE: plain_radius})
