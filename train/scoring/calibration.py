"""Fitting a trained run's radius to its validation windows."""

import logging
from dataclasses import replace

import numpy as np

from posecast.cache import Windows
from posecast.core.arrays import Arrays
from posecast.train.run import Run
from posecast.train.runtime.distributed import ProcessGroup
from posecast.train.storage.provenance import seen_by
from posecast.train.storage.tensors import RADIUS, write_tensors

from .radius import Radius
from .scorer import Scorer
from .significance import MIN_SAMPLES, units_of

log = logging.getLogger(__name__)

MAX_WINDOWS, MIN_WINDOWS = 2048, 128  # neighbouring windows overlap, so more would add little
MAX_ERRORS = 1 << 23  # windows x frames x joints, which bounds the memory for long forecasts


def calibration_scorer(run: Run, validation: Scorer) -> Scorer:
    """Return a scorer, for this process alone, of evenly spaced validation windows as long as the run's forecast."""
    windows, manifest = validation.windows, validation.manifest
    if run.future > windows.window.future:  # the model is rolled out beyond its training horizon
        wanted = {"observed": run.observed, "future": run.future, "with_features": windows.with_features}
        windows = Windows.of(manifest, "val", partial=True, **wanted)
        windows = windows.subset(~windows.overlap(seen_by(run, manifest).learned))
    most = np.clip(MAX_ERRORS // (run.future * len(run.skeleton.joints)), MIN_WINDOWS, MAX_WINDOWS)
    numbers = np.linspace(0, len(windows) - 1, min(len(windows), most)).astype(int)
    return replace(validation, windows=windows, numbers=numbers, group=ProcessGroup(validation.group.device), room=0)


def calibrate(run: Run, validation: Scorer) -> None:
    """Save a radius for the kept weights: with the image, without it, or both."""
    scorer = calibration_scorer(run, validation)
    if not len(scorer.numbers) or len(set(units_of(scorer)[1])) < MIN_SAMPLES:
        frames = run.observed + run.future
        log.warning("this run gets no radius: fitting one needs %d validation clips of %d frames", MIN_SAMPLES, frames)
        return
    arrays: Arrays = {}
    for kind, applies in {"image": run.uses_images, "pose": not run.needs_images}.items():
        if applies:
            radius = Radius.fit(scorer.forecasts(run, images=kind == "image"))
            arrays |= {f"radius.{kind}.{name}": array for name, array in radius._asdict().items()}
    write_tensors(run / RADIUS, arrays, weights=run.weights_id)
