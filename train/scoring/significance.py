"""Whether two sets of errors on the same windows differ by more than chance.

Windows overlap, so they are no independent samples: whole subjects are resampled, or clips where subjects are
few. The variance between seeds is added, or the luck of one training would pass for a gain.
"""

import re
from collections.abc import Sequence

import numpy as np

from posecast.core.arrays import Array

from .scores import Scorer

MIN_SUBJECTS, MIN_CLIPS = 10, 5
RESAMPLES, COVERAGE = 4000, 0.95
CAMERAS = {"ntu": r"C\d{3}", "pku": r"-[LMR]$"}  # in a clip's name: views of one performance are one sample


def units_of(scorer: Scorer) -> tuple[str, Array]:
    """What is resampled, and the one that each window belongs to."""
    clips, camera = scorer.windows.clips, CAMERAS.get(scorer.windows.dataset, "^$")

    def numbered(names: list[str]) -> Array:
        return np.unique(np.array(names)[scorer.windows.index["clip"][scorer.numbers]], return_inverse=True)[1]

    subjects = numbered([scorer.manifest.clips[clip]["subject"] for clip in clips])
    if subjects.max() + 1 >= MIN_SUBJECTS:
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
    if count < MIN_CLIPS:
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
