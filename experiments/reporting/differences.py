"""Paired differences in error between variants, and whether they show that the image helps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posecast.train.scoring.significance import paired, units_of

from .comparison import Comparison
from .variants import Variant

MIN_SEEDS = 3
GATE_CONTROLS = {"no-image", "shuffled-images"}
FUSION_CONTROLS = {None, "shuffled-images"}  # without its image, the fusion is the plain model


@dataclass(frozen=True)
class Difference:
    variant: Variant
    baseline: Variant
    mm: float  # negative where `variant` is better
    interval: tuple[float, float] | None


def differences(comparison: Comparison) -> list[Difference]:
    """Compare each image variant with its controls, and the remaining variants with the first variant.

    A single variant is compared with the baselines.
    """
    variants, scorer = comparison.variants, comparison.scorer
    pairs = [(variant, other) for variant in variants for other in variants if _is_control(other, variant)]
    covered = {variant.name for pair in pairs for variant in pair}
    pairs += [(variant, variants[0]) for variant in variants[1:] if variant.name not in covered]
    actions = scorer.windows.index["action"][scorer.numbers]
    weights = 1 / np.bincount(actions)[actions] if scorer.windows.scoring.takes else np.ones(len(actions))
    units, found = units_of(scorer)[1], []
    for pair in pairs or [(variants[0], baseline) for baseline in comparison.baselines]:
        ours, theirs = ([scores.by_window for scores in side.scores] for side in pair)
        found.append(Difference(*pair, *paired(ours, theirs, units, weights)))
    return found


def image_answers(found: Sequence[Difference]) -> dict[str, str]:
    """Return "helps", "no gain" or "undecided" for each variant with images that has its controls."""
    answers = {}
    for name, variant in {difference.variant.name: difference.variant for difference in found}.items():
        own = [d for d in found if d.variant is variant and _is_control(d.baseline, variant)]
        needed = FUSION_CONTROLS if variant.runs[0].settings.fuse_images else GATE_CONTROLS
        if {d.baseline.runs[0].settings.control for d in own} >= needed:
            sides = [variant, *(d.baseline for d in own)]
            if not own[0].interval or not all(len(side.runs) >= MIN_SEEDS and side.is_finished for side in sides):
                answers[name] = "undecided"
            else:
                answers[name] = "helps" if all(d.interval and d.interval[1] < 0 for d in own) else "no gain"
    return answers


def _is_control(other: Variant, variant: Variant) -> bool:
    """Return whether `other` is `variant` without its gate or fusion, without its image, or with the wrong images."""
    if not other.runs:
        return False
    ours, theirs = variant.runs[0], other.runs[0]
    if not ours.config.takes_images or ours.settings.control or ours.fingerprint != theirs.fingerprint:
        return False
    changed = {key for key, value in ours.config.flat.items() if theirs.config.flat.get(key) != value} - {"seed"}
    if theirs.settings.control:
        return changed == {"control"}
    return not theirs.config.takes_images and changed <= {"iaa", "iaa_layers", "fuse_images"}
