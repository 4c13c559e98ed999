"""Bringing one shard up to date. Only clips whose inputs changed are redone, and no finished work is lost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from posecast.cache.manifest import shard_inputs
from posecast.cache.shard import Record, read_shard, write_shard
from posecast.core.errors import DamagedShardError
from posecast.core.hashing import fingerprint

from .sources.raw import DamagedInputError, RawFile, SourceGoneError
from .stages.stage import Clip, Stage


@dataclass(frozen=True)
class ShardTask:
    """All that a worker needs to make one shard."""

    path: Path
    raw_hash: str  # of its clips and their raw files
    about: dict[str, Any]
    earlier: dict[str, Path]
    clips: dict[str, dict[str, RawFile]]


def update_shard(stage: Stage, task: ShardTask, tick: Callable[[], object] = lambda: None) -> int:
    """Run `stage` on the shard's changed clips and write it. Call `tick` after each clip, and return their number."""
    earlier = {name: read_shard(path, stage.only) for name, path in task.earlier.items()}
    old, records = _stored(task.path), {}
    for name, files in task.clips.items():
        before = {key: shard.records.get(name) for key, shard in earlier.items()}
        usable = {key: record for key, record in before.items() if record and record.arrays}
        if len(usable) == len(before):
            records[name] = _update_record(stage, name, files, usable, old.get(name))
        elif name in old and any(record and record.state == "gone" for record in before.values()):
            records[name] = old[name]
        tick()
    if stage.roles:
        _keep_what_needs_raw_files(records, _stored(task.path))
    inputs = shard_inputs(task.raw_hash, {name: shard.header for name, shard in earlier.items()})
    write_shard(task.path, inputs, task.about, dict(sorted(records.items())), stage.full_version)
    return len(task.clips)


def _stored(path: Path) -> dict[str, Record]:
    try:
        return read_shard(path, salvage=True).records
    except (FileNotFoundError, DamagedShardError):
        return {}


def _update_record(
    stage: Stage, name: str, files: dict[str, RawFile], earlier: dict[str, Record], old: Record | None
) -> Record:
    sources = "\n".join(f"{PurePosixPath(f.copies[0].member).name} {f.entry['fingerprint']}" for f in files.values())
    inputs = fingerprint(sources, dict(stage.extent), {key: record.checksums for key, record in earlier.items()})
    record = Record(inputs=inputs, sources=sources, version=stage.full_version)
    has_same_inputs = old and old.inputs == inputs and old.state == "ok"
    if old and has_same_inputs and old.version == record.version:
        return old
    previous = (old.arrays or old.held) if old and files and _same_main_file(old, record) else {}
    clip = Clip(name, files, {key: before.arrays for key, before in earlier.items()}, previous)
    try:
        if old and old.version != record.version:
            try:
                return replace(record, arrays=stage.work(replace(clip, previous={})))
            except SourceGoneError:  # the raw file has gone, so the old version's result is kept
                if has_same_inputs:
                    return old
                record.version = old.version
        return replace(record, arrays=stage.work(clip))
    except DamagedInputError as error:
        return replace(record, state="damaged", problem=str(error))
    except SourceGoneError as error:
        return replace(record, state="gone", problem=str(error), arrays=error.kept or {})


def _keep_what_needs_raw_files(records: dict[str, Record], stored: dict[str, Record]) -> None:
    """Carry stored results into `records`, as `held` if unusable now, since their raw files may be deleted.

    `stored` is read just before writing, as a racing job may have finished a clip and deleted its source.
    """
    for name, theirs in stored.items():
        ours, made = records.get(name), theirs.arrays or theirs.held
        if ours is None and made:
            records[name] = replace(theirs, inputs="", state="waiting", problem="", arrays={}, held=made)
        elif ours is None or ours.state == "ok":
            continue
        elif (theirs.state, theirs.inputs, theirs.version) == ("ok", ours.inputs, ours.version):
            records[name] = theirs
        elif not ours.arrays and _same_main_file(ours, theirs):
            ours.held, ours.version = made, theirs.version


def _same_main_file(a: Record, b: Record) -> bool:
    return a.sources.partition("\n")[0] == b.sources.partition("\n")[0]
