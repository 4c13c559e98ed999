"""`evaluate`: the scores of a run on held-out windows, beside those of the baselines."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from posecast.cache import Windows
from posecast.cache.manifest import DEFAULT_NAME, Manifest
from posecast.core.errors import SettingsError
from posecast.train.run import Run
from posecast.train.runtime.distributed import process_group
from posecast.train.runtime.memory import free_bytes
from posecast.train.storage.provenance import held_out
from posecast.train.transfer import fit_run, rolls_out

from .baselines import BASELINES
from .protocols import DRAWS, REPEATED_CLIPS, choose_windows, repeats_note
from .scorer import Scorer
from .scores import Scores

__all__ = ["BASELINES", "evaluate", "open_scorer"]


def evaluate(
    cache: str | os.PathLike[str],
    dataset: str,
    run: str | os.PathLike[str] | None = None,
    *,
    model: str | None = None,
    name: str = DEFAULT_NAME,
    split: str | Sequence[str] = "test",
    protocol: str = "all",
    observed: int | None = None,
    future: int | None = None,
    with_features: bool | None = None,
    last_epochs: bool = False,
    partial: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Score `run`, or the baseline `model`, and return what `posecast evaluate --json` prints.

    `split` may be a list of splits, and `future` a shorter horizon than the run's. Clips that the run has seen are
    left out. `with_features` defaults to the run's. `last_epochs` averages the epochs that --keep-epochs kept.
    """
    if (run and model) or (model or "zero-velocity") not in BASELINES:
        raise SettingsError(f"give either a run or --model, not both; --model must be one of {', '.join(BASELINES)}")
    manifest = Manifest.open(cache, dataset, name)
    trained = fit_run(run, manifest) if run else None
    if trained and future and rolls_out(trained):
        trained = replace(trained, future=future)
    weights = [] if not trained else trained.kept_epochs() if last_epochs else [trained.weights_path]
    if last_epochs and not weights:
        raise SettingsError("--last-epochs needs a run that has finished an epoch with --keep-epochs")
    window: dict[str, Any] = {
        "observed": observed,
        "future": future,
        "with_features": with_features,
        "partial": partial,
    }
    runs = [trained] if trained else []
    with open_scorer(
        manifest, runs, split=split, protocol=protocol, device=device, precision=precision, **window
    ) as scorer:
        baselines = {name: scorer.score(name).summary for name in BASELINES}
        own = baselines[model or "zero-velocity"]
        if trained:
            scores = _mean([scorer.score(trained, path) for path in weights]) if last_epochs else scorer.score(trained)
            own = scores.summary | {"radius": scores.radius, "uses_images": scorer.shows_images(trained)}
            if own["uses_images"] and not trained.needs_images and not last_epochs:
                own["without_image"] = scorer.score(trained, images=False).summary

    windows = scorer.windows
    notes = [f"The preparation is incomplete: {windows.missing}"] if windows.missing else []
    if scorer.left_out:
        notes.append(f"Left out because the run has seen them: {len(scorer.left_out)} of the {windows.split} clips.")
    if trained and not trained.is_finished and trained.reference != "pretrained":
        notes.append(f"{trained} has not finished training: it stopped at step {trained.progress().step}.")
    return {
        "model": trained.settings.model if trained else model or "zero-velocity",
        "run": os.fspath(run) if run else None,
        "weights": [path.relative_to(trained.folder).as_posix() for path in weights if trained],
        "dataset": dataset,
        "split": windows.split,
        "protocol": protocol,
        "joints": windows.scoring.joints or len(windows.skeleton.joints),
        "mean_over": "actions" if windows.scoring.takes else "windows",
        "actions": list(own["per_action"]),
        **asdict(windows.window),
        "with_features": windows.with_features,
        "fingerprint": windows.fingerprint,
        **own,
        **{name.replace("-", "_"): summary for name, summary in baselines.items()},
        "left_out": scorer.left_out,
        "missing": asdict(windows.missing) if windows.missing else None,
        "notes": notes + scorer.notes + (trained.notes if trained else []),
    }


@contextmanager
def open_scorer(
    manifest: Manifest,
    runs: Sequence[Run],
    *,
    split: str | Sequence[str] = "test",
    protocol: str = "all",
    observed: int | None = None,
    future: int | None = None,
    with_features: bool | None = None,
    partial: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Iterator[Scorer]:
    """Yield a scorer of the windows that all of `runs`, as `fit_run` gives them, can forecast and none has seen.

    By default the windows have the longest history and shortest future of any run, and features if any run uses them.
    """
    observed = max((run.observed for run in runs), default=None) if observed is None else observed
    future = min((run.future for run in runs), default=None) if future is None else future
    with_features = any(run.settings.with_features for run in runs) if with_features is None else with_features
    for run in runs:
        if (observed or 0) < run.observed:
            raise SettingsError(f"{run} observes {run.observed} frames, so --observed cannot be {observed}")
        if (future or 0) > run.future:
            raise SettingsError(f"{run} forecasts {run.future} frames, so --future cannot be {future}")
        if run.needs_images and not with_features:
            raise SettingsError(f"{run} needs an image for every forecast, so it cannot have --no-with-features")
    with process_group(device) as group:
        windows = Windows.of(
            manifest, split, observed=observed, future=future, with_features=with_features, partial=partial
        )
        windows, left_out, seen = held_out(windows, runs, manifest, REPEATED_CLIPS if protocol in DRAWS else set())
        numbers = choose_windows(windows, protocol)
        notes = [repeats_note(protocol, seen)] if seen else []
        yield Scorer(manifest, windows, numbers, group, precision, free_bytes(group) // 2, left_out, notes)


def _mean(scores: Sequence[Scores]) -> Scores:
    parts = ("by_window", "by_frame", "by_joint")
    window, frame, joint = (np.mean([getattr(each, part) for each in scores], axis=0) for part in parts)
    return replace(scores[0], by_window=window, by_frame=frame, by_joint=joint)
