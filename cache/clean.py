"""`posecast clean`: deleting superseded stage folders and temporary files from a cache."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from posecast.core.files import TEMPORARY, is_stale, writing

from .manifest import Manifest
from .missing import list_problems


@dataclass(frozen=True)
class Leftover:
    path: Path
    size: int  # bytes
    spared: bool


def clean(manifest: Manifest, *, dry_run: bool = False, force: bool = False) -> list[Leftover]:
    """Delete stage folders that the manifest no longer names, and the temporary files of dead jobs.

    Without `force`, an old folder is kept while the stage's current folder is unfinished or lacks clips whose
    raw files have gone: the old folder may hold the only copy of that work.
    """
    done = manifest.finished(manifest.stages)
    lacking = {problem["stage"] for problem in list_problems(manifest, done) if problem["state"] == "gone"}
    for stage, entry in manifest.stages.items():
        if len(done[stage]) < len(entry["shards"]) or lacking.intersection(entry["reads"]):
            lacking.add(stage)
    current = {entry["folder"] for entry in manifest.stages.values()}
    found = []
    for folder in sorted(manifest.folder.iterdir()):
        match = re.fullmatch(r"([a-z]+)-[0-9a-f]{16}", folder.name)
        if match and match[1] in manifest.stages and folder.name not in current:
            found.append(Leftover(folder, _size(folder), spared=match[1] in lacking and not force))
    for folder in [manifest.folder, *(manifest.folder / name for name in sorted(current))]:
        found += [Leftover(path, _size(path), False) for path in folder.glob(TEMPORARY) if is_stale(path)]
    for leftover in found:
        if not (dry_run or leftover.spared):
            with writing(leftover.path):
                if leftover.path.is_dir():
                    shutil.rmtree(leftover.path)
                else:
                    leftover.path.unlink()
    return found


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
