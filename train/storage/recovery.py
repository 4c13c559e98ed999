"""Finding out which recordings a run has seen if it has no record of that, as runs before format 5 have none."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from posecast.cache import Windows
from posecast.cache.manifest import SPLITS, Manifest
from posecast.cache.provenance import Provenance
from posecast.core.errors import PosecastError
from posecast.train.data.windows import data_fingerprint, learning_windows
from posecast.train.run import FORMAT, Run


def recover_provenance(run: Run, manifest: Manifest) -> tuple[Provenance, Provenance]:
    """Return what `run` learned from and was validated on, as far as it bears on `manifest`, or refuse to guess.

    A preparation with the run's fingerprint tells exactly. Failing that, the splits of a published dataset are fixed,
    and those of a user's recordings are known if the run's clips.toml listed their subjects.
    """
    for folder in (
        dict.fromkeys([manifest.folder, Path(run.shards or manifest.folder)]) if not run.settings.init else ()
    ):
        with suppress(PosecastError, OSError, IndexError):
            own = manifest if folder == manifest.folder else Manifest.open(folder.parents[1], *folder.parts[-2:])
            training, validation = learning_windows(own, run.settings, partial=True)
            if data_fingerprint(training, validation) == run.fingerprint:
                return training.provenance(), validation.provenance()
    if run.format < FORMAT:
        if run.dataset != manifest.dataset:
            return Provenance(), Provenance()
        if run.dataset != "clips" and manifest.settings.get("splits", "default") == "default":
            return Provenance(), Provenance()  # each clip is in the split that it always was in
        if subjects := run.description.get("splits"):
            windows = Windows.of(manifest, SPLITS, observed=1, future=1, partial=True)
            of_clips = np.array([manifest.subject(clip) for clip in windows.clips])[windows.index["clip"]]
            learned, validated = (windows.subset(np.isin(of_clips, subjects.get(split, []))) for split in SPLITS[:2])
            return learned.provenance(), validated.provenance()
    raise PosecastError(
        f"{run} has no provenance.json, and {manifest.folder} holds other training windows than it had, so the clips "
        "that it learned from are unknown: restore that file, or run the run's `posecast train` command on its own "
        "preparation, which writes it"
    )
