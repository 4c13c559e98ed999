"""Which variants are set against each other, and what that says of the image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from posecast.train.scoring.significance import paired, units_of
from posecast.train.settings import TrainSettings

from .comparison import Comparison, Variant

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
    """Each variant with images against its plain model and controls; any other against the first, or zero velocity."""
    variants, scorer = comparison.variants, comparison.scorer
    pairs = [(variant, sibling) for variant in variants for sibling in variants if _is_control(sibling, variant)]
    covered = {id(variant) for pair in pairs for variant in pair}
    pairs += [(variant, variants[0]) for variant in variants[1:] if id(variant) not in covered]
    actions = scorer.windows.index["action"][scorer.numbers]
    weights = 1 / np.bincount(actions)[actions] if scorer.windows.scoring.takes else np.ones(len(actions))
    units = units_of(scorer)[1]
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
            if not own[0].interval or not all(len(side.runs) >= MIN_SEEDS and side.is_finished for side in sides):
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
