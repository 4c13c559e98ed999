"""Paired differences between variants, with intervals.

Windows overlap, so they are no independent samples: whole subjects are resampled, or clips where subjects are
few. Seeds are resampled too, or the luck of one training would pass for a gain.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cache.shard import Array
from ..settings import TrainSettings
from .comparison import Comparison, Variant

LEAST_SUBJECTS, LEAST_CLIPS, LEAST_SEEDS = 10, 5, 3
RESAMPLES, COVERAGE = 4000, 0.95
CONTROLS = {"no-image", "shuffled-images"}


@dataclass(frozen=True)
class Difference:
    variant: Variant
    baseline: Variant
    mm: float  # negative where `variant` is better
    interval: tuple[float, float] | None


def units_of(comparison: Comparison) -> tuple[str, Array]:
    """What is resampled, and the one that each window belongs to."""
    scorer = comparison.scorer
    clips = scorer.windows.index["clip"][scorer.numbers]
    names = [scorer.manifest.clips[clip]["subject"] for clip in scorer.windows.clips]
    subjects = np.unique(np.unique(names, return_inverse=True)[1][clips], return_inverse=True)[1]
    if subjects.max() + 1 >= LEAST_SUBJECTS:
        return "subjects", subjects
    return "clips", np.unique(clips, return_inverse=True)[1]


def paired(
    ours: Sequence[Array], theirs: Sequence[Array], units: Array, weights: Array
) -> tuple[float, tuple[float, float] | None]:
    """The weighted mean of ours minus theirs, each a window's error for some seeds, and its interval."""
    random, count = np.random.default_rng(0), int(units.max()) + 1
    sizes = np.bincount(units, weights)
    sums = [np.stack([np.bincount(units, errors * weights) for errors in seeds]) for seeds in (ours, theirs)]
    estimate = float((sums[0].mean(axis=0) - sums[1].mean(axis=0)).sum() / sizes.sum())
    if count < LEAST_CLIPS:
        return estimate, None

    def draw(n: int) -> Array:
        """Shares of `n` things. Drawing one fewer undoes the bootstrap's narrowness on few of them."""
        return random.multinomial(max(n - 1, 1), np.full(n, 1 / n)) / max(n - 1, 1)

    resampled = np.empty(RESAMPLES)
    for number in range(RESAMPLES):
        shares = draw(count)
        resampled[number] = (draw(len(ours)) @ sums[0] - draw(len(theirs)) @ sums[1]) @ shares / (sizes @ shares)
    low, high = np.quantile(resampled, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return estimate, (float(low), float(high))


def differences(comparison: Comparison) -> list[Difference]:
    """Each gated variant against its plain model and its controls; any other against the first, or zero velocity."""
    variants, scorer = comparison.variants, comparison.scorer
    pairs = [(variant, sibling) for variant in variants for sibling in variants if _is_control(sibling, variant)]
    covered = {id(variant) for pair in pairs for variant in pair}
    pairs += [(variant, variants[0]) for variant in variants[1:] if id(variant) not in covered]
    actions = scorer.windows.index["action"][scorer.numbers]
    weights = 1 / np.bincount(actions)[actions] if scorer.windows.scoring.takes else np.ones(len(actions))
    units = units_of(comparison)[1]
    return [
        Difference(ours, theirs, *paired(ours.errors, theirs.errors, units, weights))
        for ours, theirs in pairs or [(variants[0], comparison.zero_velocity)]
    ]


def verdicts(found: Sequence[Difference]) -> dict[str, str]:
    """For each gated variant that has both controls: "helps", "no gain" or "undecided"."""
    answers = {}
    for name in dict.fromkeys(difference.variant.name for difference in found):
        own = [d for d in found if d.variant.name == name and d.baseline.runs and _is_control(d.baseline, d.variant)]
        if {d.baseline.runs[0].settings.control for d in own} >= CONTROLS:
            if not all(d.interval and min(len(d.variant.runs), len(d.baseline.runs)) >= LEAST_SEEDS for d in own):
                answers[name] = "undecided"
            else:
                answers[name] = "helps" if all(d.interval and d.interval[1] < 0 for d in own) else "no gain"
    return answers


def _is_control(other: Variant, gated: Variant) -> bool:
    """Whether `other` is `gated` without its gate, its image or the right images."""

    def same(settings: TrainSettings, **changes: object) -> TrainSettings:
        return replace(settings, seed=0, **changes)  # type: ignore[arg-type]

    ours, theirs = gated.runs[0].settings, other.runs[0].settings
    if not ours.iaa or ours.control or gated.runs[0].fingerprint != other.runs[0].fingerprint:
        return False
    if theirs.control:
        return same(ours, control=theirs.control) == same(theirs)
    return same(ours, iaa=None, iaa_layers=theirs.iaa_layers) == same(theirs)
