"""Whether two sets of errors on the same windows differ by more than chance.

Windows overlap, so they are not independent samples: whole subjects are resampled, or clips where subjects are
few. The variance between seeds is added, or the luck of one training would pass for a gain.
"""

from collections.abc import Sequence

import numpy as np

from posecast.core.arrays import Array

from .scorer import Scorer

MIN_SUBJECTS, MIN_SAMPLES = 10, 5
RESAMPLES, COVERAGE = 4000, 0.95


def units_of(scorer: Scorer) -> tuple[str, Array]:
    """Return the bootstrap's unit, "subjects" or "clips", and the index of each scored window's subject or clip."""
    subjects = np.unique(scorer.windows.subjects()[scorer.numbers], return_inverse=True)[1]
    if subjects.max() + 1 >= MIN_SUBJECTS:
        return "subjects", subjects
    return "clips", np.unique(scorer.windows.samples()[scorer.numbers], return_inverse=True)[1]


def paired(
    ours: Sequence[Array], theirs: Sequence[Array], units: Array, weights: Array
) -> tuple[float, tuple[float, float] | None]:
    """Return the weighted mean of `ours` minus `theirs`, and its 95% interval, or None with too few units.

    `ours` and `theirs` hold an array of window errors for each seed. `units` is each window's subject or clip.
    """
    random, count = np.random.default_rng(0), int(units.max()) + 1
    sizes = np.bincount(units, weights)
    sums = [np.stack([np.bincount(units, errors * weights) for errors in seeds]) for seeds in (ours, theirs)]
    gaps = sums[0].mean(axis=0) - sums[1].mean(axis=0)
    estimate = float(gaps.sum() / sizes.sum())
    if count < MIN_SAMPLES:
        return estimate, None
    # Drawing n - 1 of the n units makes the bootstrap's variance unbiased.
    draws = (random.integers(count, size=count - 1) for _ in range(RESAMPLES))
    parts = [(np.var([gaps[drawn].sum() / sizes[drawn].sum() for drawn in draws]), count - 1)]  # variance, freedom
    for means in (each.sum(axis=1) / sizes.sum() for each in sums if len(each) > 1):
        parts.append((means.var(ddof=1) / len(means), len(means) - 1))
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / own for part, own in parts) if variance else 1  # Satterthwaite's
    from scipy.special import stdtrit  # Student's t; only here, since scipy is slow to import

    half = float(stdtrit(freedom, (1 + COVERAGE) / 2) * variance**0.5)
    return estimate, (estimate - half, estimate + half)
