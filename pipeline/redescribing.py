"""Applying an edited clips.toml, and refusing it if it would misdescribe clips whose raw files have gone."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError

from .datasets import Dataset, load_dataset

log = logging.getLogger(__name__)


def apply_description(manifest: Manifest, stored: Manifest, dataset: Dataset) -> dict[str, Any]:
    """Update `manifest` for a changed description, and return the old values of the `_reading_facts` that changed."""
    before = load_dataset(stored.dataset, stored.description)
    old, new = stored.description, manifest.description
    if before.naming != dataset.naming:
        raise PosecastError(
            "the pattern of the clips' names has changed, which would list clips twice: use a new --name"
        )
    # The key `found` is inferred from the files, so a change in it is not the user's edit.
    if edited := [key for key in {**old, **new} if old.get(key) != new.get(key) and key != "found"]:
        log.info("the description changes %s", ", ".join(edited))
    if before.splitting != dataset.splitting:
        for clip in manifest.clips.values():
            clip["split"] = ""
    was, now = _reading_facts(before), _reading_facts(dataset)
    changed = {key: value for key, value in was.items() if value is not None and value != now.get(key)}
    if changed.keys() - before.reading.keys():  # no folder's name depends on these
        manifest.revision += 1
    return changed


def _reading_facts(dataset: Dataset) -> dict[str, Any]:
    """Return the settings that poses are read with, such as joints, units, fps and up axis, as JSON values."""
    return dict(json.loads(json.dumps({**dataset.reading, **dataset.conversion, "fps": dataset.fps, "up": dataset.up})))


def refuse_relabelling(manifest: Manifest, dataset: Dataset, changed: Mapping[str, Any]) -> None:
    """Raise an error if clips were read with other settings, such as another fps, and their raw files have gone."""
    facts = _reading_facts(dataset)
    for clip in manifest.clips.values():
        if (file := clip["files"].get("skeleton")) and file.get("gone"):
            earlier = {**changed, **file.get("read_with", {})}
            file["read_with"] = {key: value for key, value in earlier.items() if value != facts.get(key)}
    stale = {name: clip["files"]["skeleton"].get("read_with") for name, clip in manifest.usable().items()}
    sound_files = {manifest.file_key(name) for name in stale if not stale[name]} - {0}
    if lost := [name for name in stale if stale[name] and manifest.file_key(name) not in sound_files]:
        raise PosecastError(
            f"{', '.join(stale[lost[0]] or ())} would change, but {len(lost):,} of the prepared clips, such as "
            f"{lost[0]}, cannot be read again because their files have gone. Nothing was changed. Prepare the new "
            "recordings under another --name, or put the old files back, or exclude their clips."
        )
