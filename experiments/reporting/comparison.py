"""Scoring variants on the same windows, and saying what limits the comparison."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from posecast.train.run import Run
from posecast.train.scoring.scorer import Scorer
from posecast.train.settings import TrainSettings

from .variants import Variant, run_name

log = logging.getLogger(__name__)

# Training conditions, besides the model, that can make one run score better than another.
CONDITIONS: dict[str, Callable[[Run], str]] = {
    "history": lambda run: f"{run.observed} frames",
    "augmentation": lambda run: "+".join(sorted(run.settings.augmentations)) or "none",
    "budget": lambda run: _budget(run.settings),
    "optimiser": lambda run: "Muon" if run.settings.muon else "Adam",
    "starting weights": lambda run: run.settings.init or "random",
    "training windows": lambda run: run.fingerprint[:8],
}


@dataclass(frozen=True)
class Comparison:
    scorer: Scorer
    variants: list[Variant]
    baselines: list[Variant]

    @property
    def rows(self) -> list[Variant]:
        return [*self.variants, *self.baselines]


def compare(scorer: Scorer, variants: list[Variant], baselines: list[Variant]) -> Comparison:
    for variant in (*variants, *baselines):
        log.info("scoring %s", variant.name)
        variant.scores = [scorer.score(run) for run in variant.runs] or [scorer.score(variant.baseline)]
    return Comparison(scorer, variants, baselines)


def caveats(comparison: Comparison, weightless: Sequence[Run]) -> list[str]:
    """Return a sentence for each caveat: data or runs left out, unequal training conditions, unfinished runs."""
    scorer, variants, found = comparison.scorer, comparison.variants, [*comparison.scorer.notes]
    if scorer.windows.missing:
        found.append(f"The preparation is incomplete: {scorer.windows.missing}")
    if scorer.left_out:
        found.append(f"Clips left out for all models because a run learned from them: {len(scorer.left_out):,}.")
    for condition, describe in CONDITIONS.items():
        names: dict[str, list[str]] = {}
        for variant in variants:
            names.setdefault(describe(variant.runs[0]), []).append(variant.name)
        if len(names) > 1:
            groups = "; ".join(f"{value} for {' and '.join(group)}" for value, group in names.items())
            found.append(f"These runs differ in {condition}: {groups}.")
    found += [note for variant in variants for note in variant.runs[0].notes]
    if weightless:
        found.append(f"Left out for having no weights: {', '.join(str(run.folder) for run in weightless)}.")
    if unfinished := [run_name(run) for variant in variants for run in variant.runs if not run.is_finished]:
        found.append(f"Not trained to the end of their settings: {', '.join(unfinished)}.")
    return found


def _budget(settings: TrainSettings) -> str:
    steps = f" or {settings.steps:,} steps of {settings.batch_size} windows" if settings.steps else ""
    return f"{settings.epochs} epochs{steps}" if settings.epochs > 1 else f"1 epoch{steps}"
