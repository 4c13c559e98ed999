"""--fuse-images: two ordinary runs, without the image and with it, and a recorded choice between them."""

import logging
from dataclasses import replace

import numpy as np

from .loop import Trainer
from .resuming import started_run
from .run import Run
from .scoring.calibration import calibrate, calibration_scorer
from .scoring.scorer import Scorer
from .scoring.significance import MIN_SAMPLES, paired, units_of
from .storage.tensors import BEST, PLAIN_FOLDER

log = logging.getLogger(__name__)


def fit_fused(trainer: Trainer, run: Run) -> None:
    """Train a copy of `run` without images, then `run` itself, and record in `run` whose weights are kept."""
    stopper, plain = trainer.stopper, _plain_run(run)
    if not (run.is_finished and run.has_weights):
        log.info("first without the image, for the error that the image must beat")
        trainer.fit(trainer.start(plain, started_run(plain)), with_radius=False)
        if plain.is_finished and not stopper.should_stop():
            log.info("now with the image")
            trainer.fit(run, with_radius=False)
            if stopper.group.is_main and not stopper.interrupted:
                run = _with_choice(run, plain, calibration_scorer(run, trainer.validation))
                run.save()
    else:
        log.info("nothing to do: %s", run.progress().finished(run.settings))
    if stopper.group.is_main and not stopper.interrupted and not run.radius():
        calibrate(run, trainer.validation)
    stopper.group.barrier()


def _plain_run(run: Run) -> Run:
    settings = replace(run.settings, fuse_images=False, control=None)
    without = {"image_size": 0, "uses_images": False, "chosen_at_step": None, "parameters": None}
    return replace(run, folder=run / PLAIN_FOLDER, settings=settings, weights=BEST, **without)  # type: ignore[arg-type]


def _with_choice(run: Run, plain: Run, scorer: Scorer) -> Run:
    """Return `run` set to use images only if that beats both the `plain` run and `run` with its images withheld.

    Beating only `plain` could be training noise. Beating only the latter could mean that `run` is poor without images.
    """
    fused = replace(run, weights=BEST, uses_images=True, chosen_at_step=run.progress().step)
    ours, *others = (
        scorer.score(each, images=shown).by_window for each, shown in ((fused, True), (fused, False), (plain, False))
    )
    units = units_of(scorer)[1]
    intervals = [paired([ours], [other], units, np.ones(len(units)))[1] for other in others]
    helps = all(interval and interval[1] < 0 for interval in intervals)
    verdict = "it helps" if helps else "no sure gain, so this run will ignore images"
    log.info(
        "validation error %.2f mm with the image, %.2f with it withheld, and %.2f in the plain run: %s",
        *(errors.mean() for errors in (ours, *others)),
        verdict
        if all(intervals)
        else f"a test needs {MIN_SAMPLES} validation clips or more, so this run will ignore images",
    )
    return fused if helps else replace(fused, weights=f"{PLAIN_FOLDER}/{BEST}", uses_images=False)
