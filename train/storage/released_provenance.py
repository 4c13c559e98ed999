"""Inferring which recordings a run has seen when it has no provenance.json, like all runs before format 5."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from posecast.cache import Windows
from posecast.cache.manifest import SPLITS, Manifest
from posecast.cache.provenance import Provenance
from posecast.core.errors import PosecastError
from posecast.core.hashing import fingerprint
from posecast.train.data.windows import learning_windows
from posecast.train.run import FORMAT, Run


def recover_provenance(run: Run, manifest: Manifest) -> tuple[Provenance, Provenance]:
    """Return the training and validation recordings of `run` that matter for `manifest`, or raise if they are unknown.

    A preparation that has, or once had, the run's fingerprint lists them. Otherwise, the default splits of a
    published dataset are fixed, and those of a user's recordings are known if the run's clips.toml listed subjects.
    """
    preparations = list(_preparations(run, manifest))
    for each in preparations if not run.settings.init else ():
        with suppress(PosecastError):
            if found := _matching_windows(run, each):
                return found[0].provenance(), found[1].provenance()
    if run.format < FORMAT:
        if run.dataset != manifest.dataset:
            return Provenance(), Provenance()
        for each in preparations if run.dataset != "clips" else ():
            if each.settings.get("splits", "default") == "default":
                training, validation = (_all_frames(each, split) for split in SPLITS[:2])
                return training.provenance(), validation.provenance()
        if subjects := run.description.get("splits"):
            windows = _all_frames(manifest, "+".join(SPLITS))
            of_clips = np.array([manifest.subject(clip) for clip in windows.clips])[windows.index["clip"]]
            training, validation = (windows.subset(np.isin(of_clips, subjects.get(split, []))) for split in SPLITS[:2])
            return training.provenance(), validation.provenance()
    raise PosecastError(
        f"{run} has no provenance.json, and {manifest.folder} holds other training windows than it had, so the clips "
        "that it learned from are unknown: restore that file, or run the run's `posecast train` command on its own "
        "preparation, which writes it"
    )


def _preparations(run: Run, manifest: Manifest) -> Iterator[Manifest]:
    """Yield `manifest`, and the run's own preparation if that is another and is still there."""
    yield manifest
    if (folder := Path(run.shards or manifest.folder)) != manifest.folder:
        with suppress(PosecastError, OSError, IndexError):
            yield Manifest.open(folder.parents[1], *folder.parts[-2:])


def _matching_windows(run: Run, manifest: Manifest) -> list[Windows] | None:
    """Return the run's training and validation windows, also if a user has added recordings or pairs since."""
    manifest = replace(manifest, copies={}) if run.format < FORMAT else manifest  # every copy was used then
    both, skeleton = learning_windows(manifest, run.settings, partial=True), asdict(run.skeleton)
    clips = dict.fromkeys(manifest.clips)  # oldest first
    while clips:
        if fingerprint([windows.fingerprint_as(clips, skeleton, run.fps) for windows in both]) == run.fingerprint:
            return [w.subset(np.isin(w.clips, list(clips))[w.index["clip"]]) for w in both]
        if not manifest.description:  # a published dataset has too many clips to try, and fixed splits
            break
        clips.popitem()
    return None


def _all_frames(manifest: Manifest, split: str) -> Windows:
    return Windows.of(manifest, split, observed=1, future=1, partial=True)
