"""Finding the runs to compare and their shards, and grouping the runs over their seeds."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from posecast.cache.manifest import DEFAULT_NAME, Manifest
from posecast.core.errors import SettingsError
from posecast.train.run import Run
from posecast.train.scoring.scores import Scores

Folder = str | os.PathLike[str]


@dataclass(eq=False)
class Variant:
    """Runs that differ only in their seed, or a baseline, which has no runs."""

    name: str
    runs: list[Run] = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)  # one for each run
    baseline: str = ""  # a baseline's name for `evaluate --model`

    @property
    def forecaster(self) -> Run | str:
        """The first seed's run, or the baseline's name."""
        return self.runs[0] if self.runs else self.baseline

    @property
    def mpjpe(self) -> float:
        return fmean(scores.summary["mpjpe"] for scores in self.scores)

    @property
    def is_finished(self) -> bool:
        return all(run.is_finished for run in self.runs)

    def action_errors(self) -> dict[str, float]:
        seeds = [scores.summary["per_action"] for scores in self.scores]
        return {action: fmean(seed[action]["mpjpe"] for seed in seeds) for action in seeds[0]}


def baseline(name: str) -> Variant:
    return Variant(name.replace("-", " "), baseline=name)


def listed(folders: Folder | Sequence[Folder]) -> list[str]:
    return [os.fspath(folder) for folder in ([folders] if isinstance(folders, str | os.PathLike) else folders)]


def find_runs(folders: Folder | Sequence[Folder]) -> list[Run]:
    """Open runs. A folder without a run.json, such as a sweep's, is expanded to the runs in its subfolders."""
    given = listed(folders)
    if not given:
        raise SettingsError("name at least one run")
    found: dict[Path, Run] = {}
    for folder in [each for each in given if not Path(each).is_file()] or given:  # RUNS/* also matches table.txt
        inside = [] if Path(folder, "run.json").exists() else sorted(Path(folder).glob("*/run.json"))
        runs = [Run.open(file.parent) for file in inside] or [Run.open(folder)]
        runs.sort(
            key=lambda run: [str(run.config.flat.get(k) or "") for k in ("model", "iaa", "fuse_images", "control")]
        )
        found |= {run.folder.resolve(): run for run in runs}
    return list(found.values())


def find_shards(runs: Sequence[Run], cache: Folder | None, dataset: str | None, name: str | None) -> Manifest:
    """Open a preparation. `cache`, `dataset` and `name` default to those that the first run was trained on."""
    trained = [run for run in runs if run.reference != "pretrained"]
    datasets = sorted({run.dataset for run in trained})
    if not dataset and not datasets:
        raise SettingsError("the pretrained run has no shards of its own: give --dataset")
    if not dataset and len(datasets) > 1:
        raise SettingsError(f"the runs were trained on {' and '.join(datasets)}: give --dataset to choose one")
    shards = Path(trained[0].shards) if trained and trained[0].shards else None
    cache = cache or (shards.parents[1] if shards and shards.exists() else "shards")
    return Manifest.open(cache, dataset or datasets[0], name or (shards.name if shards else DEFAULT_NAME))


def group_seeds(runs: Sequence[Run]) -> list[Variant]:
    """Pool the runs that differ only in their seed. An unfinished run is never pooled with a finished one."""
    groups: dict[tuple[object, ...], list[Run]] = {}
    repeats = Counter[tuple[object, ...]]()  # runs with the same seed are not independent, so are not pooled
    for run in runs:
        config = replace(run.config, settings=replace(run.settings, seed=0))
        key = (config.identity, run.fingerprint, run.is_finished, str(run.length_changes))
        repeats[key, run.settings.seed] += 1
        groups.setdefault((key, repeats[key, run.settings.seed]), []).append(run)
    names = [_name(group) + ("" if group[0].is_finished else " (unfinished)") for group in groups.values()]
    return [
        Variant(name if names.count(name) == 1 else f"{name} ({group[0].folder})", group)
        for name, group in zip(names, groups.values(), strict=True)
    ]


def find_variant(variants: Sequence[Variant], name: str, flag: str) -> Variant:
    """Return the variant whose table name or run folder is `name`. `flag` is the flag that an error names."""
    for variant in variants:
        if variant.name == name:
            return variant
    for variant in variants:
        if name == variant.baseline or any(run.folder.resolve() == Path(name).resolve() for run in variant.runs):
            return variant
    raise SettingsError(f"{flag} names no model {name!r}; there are: {'; '.join(each.name for each in variants)}")


def relabel(variants: Sequence[Variant], labels: Mapping[Any, str]) -> None:
    for variant, label in [(find_variant(variants, os.fspath(name), "--label"), labels[name]) for name in labels]:
        variant.name = label
    if twice := [name for name, count in Counter(variant.name for variant in variants).items() if count > 1]:
        raise SettingsError(f"--label gives two models the name {twice[0]!r}")


def run_name(run: Run) -> str:
    return Path(run.reference).name.encode(errors="replace").decode()


def _name(runs: Sequence[Run]) -> str:
    """Return the folders' name without the seed."""
    names = [run_name(run) for run in runs]
    pattern = r"[,_ -]?(seed[=_-]?|\bs|(?<=_)s)?{0}$|seed={0}[,_-]" if len(runs) > 1 else r"(,|^)seed={0}$|seed={0},"
    stems = {re.sub(pattern.format(run.settings.seed), "", name) for run, name in zip(runs, names, strict=True)}
    return (stems.pop() or runs[0].settings.model) if len(stems) == 1 else f"{names[0]} and {len(runs) - 1} more"
