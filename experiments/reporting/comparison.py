"""Scoring runs on the same windows, grouped over their seeds."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.core.hashing import fingerprint
from posecast.train.progress import Progress
from posecast.train.run import Run
from posecast.train.runtime.distributed import join_team
from posecast.train.scoring.protocols import choose_windows
from posecast.train.scoring.scores import Scorer, summarise
from posecast.train.settings import TrainSettings
from posecast.train.trainer import learning_windows

log = logging.getLogger(__name__)


@dataclass
class Variant:
    """Runs that differ only in their seed, or zero velocity, which has none."""

    name: str
    runs: list[Run] = field(default_factory=list)
    progress: list[Progress] = field(default_factory=list)
    scores: list[dict[str, Any]] = field(default_factory=list)  # for each run, as `evaluate` gives them
    errors: list[Array] = field(default_factory=list)  # for each run, the mean of each window
    radii: list[dict[str, float]] = field(default_factory=list)  # for each run that has one, how it covered

    @property
    def mpjpe(self) -> float:
        return fmean(scores["mpjpe"] for scores in self.scores)

    @property
    def is_finished(self) -> bool:
        return all(progress.finished(run.settings) for run, progress in zip(self.runs, self.progress, strict=True))

    def add(self, errors: Array, scorer: Scorer) -> None:
        self.scores.append(summarise(errors, scorer.windows.index["action"][scorer.numbers], scorer.windows))
        self.errors.append(errors.mean(axis=1))


@dataclass(frozen=True)
class Comparison:
    scorer: Scorer
    protocol: str
    variants: list[Variant]
    zero_velocity: Variant
    warnings: list[str]  # about what makes the comparison unfair


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """A folder that is no run stands for the runs in it, as a sweep's does."""
    found: dict[Path, Run] = {}
    for folder in folders:
        inside = [] if (folder / "run.json").exists() else sorted(folder.glob("*/run.json"))
        runs = [Run.open(path) for path in [file.parent for file in inside] or [folder]]
        runs.sort(
            key=lambda run: (
                run.settings.model,
                run.settings.iaa or "",
                run.settings.fuse_images,
                run.settings.control or "",
            )
        )
        found |= {run.folder.resolve(): run for run in runs}
    return list(found.values())


def compare(
    runs: Sequence[Run],
    manifest: Manifest,
    split: str = "test",
    protocol: str = "all",
    device: str = "auto",
    precision: str = "auto",
) -> Comparison:
    """On windows with the longest history and the shortest future of any run, with features if any run has them."""
    for run in runs:
        run.require_same_body(manifest.skeleton, manifest.fps)
    weightless = [str(run.folder) for run in runs if not run.has_weights]
    if len(weightless) == len(runs):
        runs[0].kept_weights()  # says why
    runs = [run for run in runs if run.has_weights]
    variants = _group(runs)
    windows = Windows.of(
        manifest,
        split,
        observed=max(run.observed for run in runs),
        future=min(run.future for run in runs),
        with_features=any(run.settings.with_features for run in runs),
    )
    windows.require_some()
    warnings, still = _warnings(variants, manifest), Variant("zero velocity")
    warnings += [f"Left out for having no weights: {', '.join(weightless)}."] if weightless else []
    if unfinished := [variant.name for variant in variants if not variant.is_finished]:
        warnings.append(f"Not trained to the end of their settings: {', '.join(unfinished)}.")
    for warning in warnings:
        log.warning("%s", warning)
    with join_team(device) as (_, on):
        scorer = Scorer(manifest, windows, choose_windows(windows, protocol), on, precision)
        still.add(scorer.zero_velocity(), scorer)
        for variant in variants:
            log.info("scoring %s", variant.name)
            for run in variant.runs:
                errors, radius = scorer.score(run)
                variant.add(errors, scorer)
                variant.radii += [radius] if radius else []
    return Comparison(scorer, protocol, variants, still, warnings)


def _group(runs: Sequence[Run]) -> list[Variant]:
    groups: dict[Any, list[Run]] = {}
    seen = Counter[Any]()  # the same seed twice is no second sample
    for run in runs:
        seen[run.settings, run.fingerprint] += 1
        key = (replace(run.settings, seed=0), run.fingerprint, seen[run.settings, run.fingerprint])
        groups.setdefault(key, []).append(run)
    names = [_name(group) for group in groups.values()]
    return [
        Variant(
            name if names.count(name) == 1 else f"{name} ({group[0].folder})", group, [run.progress() for run in group]
        )
        for name, group in zip(names, groups.values(), strict=True)
    ]


def _name(runs: Sequence[Run]) -> str:
    """The folders' name without the seed."""
    names = [run.folder.absolute().name.encode(errors="replace").decode() for run in runs]
    pattern = r"[,_ -]?(seed[=_-]?|\bs|(?<=_)s)?{}$|seed={}[,_-]" if len(runs) > 1 else r"(,|^)seed={}$|seed={},"
    stems = {re.sub(pattern.format(*[run.settings.seed] * 2), "", name) for run, name in zip(runs, names, strict=True)}
    return (stems.pop() or runs[0].settings.model) if len(stems) == 1 else f"{names[0]} and {len(runs) - 1} more"


def _warnings(variants: Sequence[Variant], manifest: Manifest) -> list[str]:
    @cache
    def held_now(observed: int, future: int, with_features: bool) -> str:
        settings = TrainSettings(observed=observed, future=future, with_features=with_features)
        try:
            return fingerprint([windows.fingerprint for windows in learning_windows(manifest, settings)])
        except PosecastError:
            return ""

    by_data: dict[str, list[str]] = {}
    strangers = []
    for variant in variants:
        run = variant.runs[0]
        by_data.setdefault(run.fingerprint, []).append(variant.name)
        if run.fingerprint != held_now(run.settings.observed, run.settings.future, run.settings.with_features):
            strangers.append(variant.name)
    warnings = []
    if len(by_data) > 1:
        groups = "; ".join(f"{', '.join(names)} on {data[:8]}" for data, names in by_data.items())
        warnings.append(f"These runs were trained on different data, so not only their models differ: {groups}.")
    if strangers:
        warnings.append(
            f"{', '.join(strangers)}: trained on other data than these shards hold now, so the scored clips are not "
            "known to be unseen."
        )
    return warnings
