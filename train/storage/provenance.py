"""Which recordings a run has seen, so that none of them is ever scored as held out."""

import json
import logging
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.cache.provenance import Provenance
from posecast.core.errors import PosecastError
from posecast.train.run import Run

from .released_provenance import recover_provenance

log = logging.getLogger(__name__)

PROVENANCE = "provenance.json"


class Seen(NamedTuple):
    """These are the recordings that a run has seen, including those seen by the runs that it was fine-tuned from."""

    learned: Provenance  # the recordings that the weights were trained on
    validated: Provenance  # the recordings used to choose the weights and fit the radius

    def to_bytes(self) -> bytes:
        return json.dumps({name: part.to_json() for name, part in self._asdict().items()}).encode()


def seen_by(run: Run, manifest: Manifest) -> Seen:
    """Return the recordings that `run` has seen. Without a provenance.json, they are inferred from `manifest`."""
    path = run / PROVENANCE
    try:
        stored = json.loads(path.read_bytes())
        return Seen(*(Provenance.from_json(stored[name]) for name in Seen._fields))
    except FileNotFoundError:
        return Seen(*recover_provenance(run, manifest))
    except (KeyError, TypeError, ValueError) as error:
        raise PosecastError(f"{path} is damaged ({error}): restore it") from None


def seen_in_training(run: Run, manifest: Manifest, training: Windows, validation: Windows) -> tuple[Seen, Windows]:
    """Return the recordings that `run` will have seen, and `validation` without the windows that it is trained on."""
    earlier = Seen(Provenance(), Provenance())
    if run.settings.init:
        earlier = seen_by(run if run.progress().step else Run.open(run.settings.init), manifest)
    learned = earlier.learned | training.provenance()
    validation = _without(validation, validation.overlap(learned), f"{run.settings.init or run} learned from them")[0]
    return Seen(learned, earlier.validated | validation.provenance()), validation


def held_out(
    windows: Windows, runs: Sequence[Run], manifest: Manifest, required: Set[str] = frozenset()
) -> tuple[Windows, list[str], list[str]]:
    """Return the windows that may be scored for all of `runs`, the clips left out, and those kept although seen.

    If the train split is asked for, nothing is left out. Otherwise a run's training recordings are left out, and so
    are its validation recordings unless the val split is asked for. The clips that a protocol has `required` are kept,
    if the runs have seen no others.
    """
    barred = Provenance()
    for run in runs if "train" not in windows.splits else ():
        seen = seen_by(run, manifest)
        barred |= seen.learned if "val" in windows.splits else seen.learned | seen.validated
    mask = windows.overlap(barred) if barred else np.zeros(len(windows), bool)
    if (clips := _clips(windows, mask)) and required >= set(clips):
        return windows, [], clips
    did = "learned from them" if "val" in windows.splits else "learned from them or chose its weights on them"
    return *_without(windows, mask, f"{runs[0] if len(runs) == 1 else 'one of the runs'} {did}"), []


def _clips(windows: Windows, mask: np.ndarray) -> list[str]:
    return [windows.clips[clip] for clip in np.unique(windows.index["clip"][mask])]


def _without(windows: Windows, mask: np.ndarray, why: str) -> tuple[Windows, list[str]]:
    windows.require_some()
    clips = _clips(windows, mask)
    if mask.all():
        raise PosecastError(
            f"none of the {windows.split} clips of {windows.folder} is held out, because {why}: "
            f"put other recordings into that split, or train a new run"
        )
    if clips:
        log.warning("%d of %d %s clips are left out, because %s", len(clips), len(windows.clips), windows.split, why)
    return windows.subset(~mask), clips
