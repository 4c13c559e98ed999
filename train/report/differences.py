"""Paired differences between variants, with intervals.

Windows overlap, so they are no independent samples: whole subjects are resampled, or clips where subjects are
few. The variance between seeds is added, or the luck of one training would pass for a gain.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...cache.shard import Array
from ..settings import TrainSettings
from .comparison import Comparison, Variant

LEAST_SUBJECTS, LEAST_CLIPS, LEAST_SEEDS = 10, 5, 3
RESAMPLES, COVERAGE = 4000, 0.95
CAMERAS = {"ntu": r"C\d{3}", "pku": r"-[LMR]$"}  # in a clip's name: views of one performance are one sample
GATE_CONTROLS = {"no-image", "shuffled-images"}
FUSION_CONTROLS = {None, "shuffled-images"}  # without its image, the fusion is the plain model


@dataclass(frozen=True)
class Difference:
    variant: Variant
    baseline: Variant
    mm: float  # negative where `variant` is better
    interval: tuple[float, float] | None


def units_of(comparison: Comparison) -> tuple[str, Array]:
    """What is resampled, and the one that each window belongs to."""
    scorer = comparison.scorer
    clips, camera = scorer.windows.clips, CAMERAS.get(scorer.windows.dataset, "^$")

    def numbered(names: list[str]) -> Array:
        return np.unique(np.array(names)[scorer.windows.index["clip"][scorer.numbers]], return_inverse=True)[1]

    subjects = numbered([scorer.manifest.clips[clip]["subject"] for clip in clips])
    if subjects.max() + 1 >= LEAST_SUBJECTS:
        return "subjects", subjects
    return "clips", numbered([re.sub(camera, "", clip) for clip in clips])


def paired(
    ours: Sequence[Array], theirs: Sequence[Array], units: Array, weights: Array
) -> tuple[float, tuple[float, float] | None]:
    """The weighted mean of ours minus theirs, each a window's error for some seeds, and its interval."""
    random, count = np.random.default_rng(0), int(units.max()) + 1
    sizes = np.bincount(units, weights)
    sums = [np.stack([np.bincount(units, errors * weights) for errors in seeds]) for seeds in (ours, theirs)]
    gaps = sums[0].mean(axis=0) - sums[1].mean(axis=0)
    estimate = float(gaps.sum() / sizes.sum())
    if count < LEAST_CLIPS:
        return estimate, None
    # Drawing one fewer than there are makes the bootstrap's variance unbiased.
    draws = (random.integers(count, size=count - 1) for _ in range(RESAMPLES))
    parts = [(np.var([gaps[drawn].sum() / sizes[drawn].sum() for drawn in draws]), count - 1)]  # variance, freedom
    for means in (each.sum(axis=1) / sizes.sum() for each in sums if len(each) > 1):
        parts.append((means.var(ddof=1) / len(means), len(means) - 1))
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / own for part, own in parts) if variance else 1  # Satterthwaite's
    half = float(np.quantile(np.abs(random.standard_t(freedom, 100_000)), COVERAGE) * variance**0.5)
    return estimate, (estimate - half, estimate + half)


def differences(comparison: Comparison) -> list[Difference]:
    """Each variant with images against its plain model and controls; any other against the first, or zero velocity."""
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
    """For each variant with images that has its controls: "helps", "no gain" or "undecided"."""
    answers = {}
    for name in dict.fromkeys(difference.variant.name for difference in found):
        own = [d for d in found if d.variant.name == name and d.baseline.runs and _is_control(d.baseline, d.variant)]
        needed = FUSION_CONTROLS if own and own[0].variant.runs[0].settings.fuse_images else GATE_CONTROLS
        if {d.baseline.runs[0].settings.control for d in own} >= needed:
            sides = [own[0].variant, *(d.baseline for d in own)]
            if not own[0].interval or not all(len(side.runs) >= LEAST_SEEDS and side.is_finished for side in sides):
                answers[name] = "undecided"
            else:
                answers[name] = "helps" if all(d.interval and d.interval[1] < 0 for d in own) else "no gain"
    return answers


def _is_control(other: Variant, gated: Variant) -> bool:
    """Whether `other` is `gated` without its gate or fusion, its image or the right images."""

    def same(settings: TrainSettings, **changes: object) -> TrainSettings:
        return replace(settings, seed=0, **changes)  # type: ignore[arg-type]

    ours, theirs = gated.runs[0].settings, other.runs[0].settings
    if not ours.takes_images or ours.control or gated.runs[0].fingerprint != other.runs[0].fingerprint:
        return False
    if theirs.control:
        return same(ours, control=theirs.control) == same(theirs)
    return same(ours, iaa=None, fuse_images=False, iaa_layers=theirs.iaa_layers) == same(theirs)
