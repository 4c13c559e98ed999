"""A preparation's manifest: its sources, the clips in them, its settings and its stage folders."""

import json
import os
import re
import shlex
import zlib
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import check_format, write_atomically
from posecast.core.hashing import fingerprint
from posecast.motion.skeleton import Skeleton

from . import released
from .shard import FIRST_VERSION, Header, read_header, read_shard

FORMAT = 2
SPLITS = ("train", "val", "test")
BY_TIME = "time"  # stands for the split of a clip that is cut into one stretch for each split
TIME_SHARES = {"train": (0.0, 0.7), "val": (0.7, 0.85), "test": (0.85, 1.0)}  # where those start and stop
DEFAULT_NAME = "default"

Finished = dict[str, dict[str, Header]]  # by stage and shard


class Copy(NamedTuple):
    """One location of a raw file. `mtime_ns` is None for a member of an archive."""

    source: str  # a folder or an archive
    member: str  # the path inside it
    size: int
    crc32: int | None
    mtime_ns: int | None
    inode: str = ""  # the inode number and ctime, which no copy or edit preserves
    sample_crc32: int | None = None  # of some pieces of a video, which is too large to read for a scan

    def __str__(self) -> str:
        return f"{self.source}{':' if self.mtime_ns is None else '/'}{self.member}"


class FileEntry(TypedDict):
    fingerprint: str
    copies: list[Any]  # each a `Copy`, or the list that JSON makes of one
    conflict: bool  # the copies differ
    gone: NotRequired[bool]  # the last scan found no copy
    read_with: NotRequired[dict[str, Any]]  # the old values of settings, such as fps, changed since the file has gone


class ClipEntry(TypedDict):
    shard: str | None  # None for a clip that the dataset excludes
    split: str  # one of SPLITS, or BY_TIME
    subject: str
    files: dict[str, FileEntry]  # by role: "skeleton", "video", ...
    given_name: NotRequired[str]  # the name from its files, if a folder was prefixed to make the clip's name unique


class SourceEntry(TypedDict):
    seen_as: list[int] | None  # an archive's size and times when scanned; None for a folder
    ignored: int  # files in it that belong to no clip
    problem: str


class StageEntry(TypedDict):
    folder: str
    reads: list[str]
    shards: dict[str, str]  # the shards to make, each with a hash of its clips and their raw files
    version: NotRequired[str]  # of the stage's method
    role: NotRequired[str]  # the raw file without which a clip cannot be redone, if there is one


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How a dataset's literature averages errors. By default: over the kept joints and all windows."""

    joints: int | None = None  # the number that the weighted sum over kept joints is divided by
    weights: dict[str, int] = field(default_factory=dict)  # of joints that count more than once
    takes: int = 0  # if set, the mean is over actions, and a tested action needs this many clips


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What training and scoring need to know about a dataset."""

    camera_views: str = ""  # matches the part of a clip's name in which the views of one performance differ
    gpu_batch: int = 256  # the usual number of windows in a step on a GPU
    published_recipes: bool = False  # whether each model is trained as its authors did
    starts_pretrained: bool = False  # whether training starts from the shipped weights by default


def preparation_folder(cache: str | os.PathLike[str], dataset: str, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise SettingsError(f"--name must start with a letter or digit and hold only those and ._+-: {name!r}")
    return Path(cache).expanduser().absolute() / dataset / name


_RECORDS: dict[str, Any] = {"skeleton": Skeleton, "scoring": Scoring, "traits": Traits}


@dataclass(kw_only=True)
class Manifest:
    folder: Path
    dataset: str
    skeleton: Skeleton  # of the `joints` stage
    fps: float
    actions: list[str]
    up: str | None = None  # the axis that points up, such as "y" or "-z", if that is known
    scoring: Scoring = field(default_factory=Scoring)
    traits: Traits = field(default_factory=Traits)
    notes: list[str] = field(default_factory=list)  # what a user of this data should know
    description: dict[str, Any] = field(default_factory=dict)  # of a dataset that the user defines
    settings: dict[str, Any] = field(default_factory=dict)
    raw: list[str] = field(default_factory=list)  # the paths given to --raw
    sources: dict[str, SourceEntry] = field(default_factory=dict)
    clips: dict[str, ClipEntry] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)  # clips that readers skip, and the clip that each repeats
    compared: str = ""  # a hash of the clips and shards that were last searched for `copies`
    revision: int = 0  # how often the rate or the axes were corrected, each time making all shards out of date
    withdrawn: dict[str, str] = field(default_factory=dict)  # damaged files that were deleted, and why
    stages: dict[str, StageEntry] = field(default_factory=dict)  # each after those it reads

    @classmethod
    def open(cls, cache: str | os.PathLike[str], dataset: str, name: str = DEFAULT_NAME) -> Self:
        folder = preparation_folder(cache, dataset, name)
        path = folder / "manifest.json"
        try:
            content = path.read_bytes()
            stored = json.loads(content)
            check_format(version := stored.pop("format"), FORMAT, path)
            if stored.pop("crc32") != zlib.crc32(content.partition(b"\n")[2]):
                raise ValueError("wrong checksum")
        except FileNotFoundError:
            raise PosecastError(
                f"nothing is prepared in {folder}: run `posecast prepare {dataset} --raw PATH`, "
                "or check --cache and --name"
            ) from None
        except (KeyError, ValueError) as error:
            raise PosecastError(
                f"{path} is damaged or was edited ({error}): restore it, or move it away and run "
                "`posecast prepare` with all sources and settings again, which reuses the shards"
            ) from None
        if version == 1:
            stored |= released.facts(folder, stored)
        return cls(folder=folder, **stored | {key: kind(**stored[key]) for key, kind in _RECORDS.items()})

    def save(self) -> None:
        path = self.folder / "manifest.json"
        stored = vars(self) | {key: asdict(getattr(self, key)) for key in _RECORDS}
        del stored["folder"]
        body = json.dumps(stored, separators=(",", ":")).encode().removeprefix(b"{")
        content = b'{"format": %d, "crc32": %d,\n%s' % (FORMAT, zlib.crc32(body), body)
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)

    @property
    def window_stage(self) -> str:
        """The name of the stage whose shards determine which windows a clip has."""
        return "filter" if "filter" in self.stages else "joints"

    def window_stages(self, with_features: bool) -> list[str]:
        """List the stages that a reader of windows opens."""
        if with_features and "features" not in self.stages:
            raise SettingsError(f"{self.dataset} has no images, so it has no features: use its skeletons alone")
        return [self.window_stage, "joints", *(["features"] if with_features else [])]

    def command(self, verb: str, *arguments: str) -> str:
        """Return the command line `posecast VERB DATASET ARGUMENTS` for this preparation, to quote in messages."""
        name = "" if self.folder.name == DEFAULT_NAME else f" --name {self.folder.name}"
        return f"`posecast {shlex.join([verb, self.dataset, *arguments])}{name}`"

    def usable(self) -> dict[str, ClipEntry]:
        """Return the clips that have a skeleton and are not excluded, sorted by name."""
        clips = sorted(self.clips.items())
        return {name: clip for name, clip in clips if clip["shard"] is not None and "skeleton" in clip["files"]}

    def members(self) -> dict[str, list[str]]:
        """Return the usable clips of each shard."""
        shards: dict[str, list[str]] = {}
        for name, clip in self.usable().items():
            shards.setdefault(str(clip["shard"]), []).append(name)
        return shards

    def subject(self, clip: str) -> str:
        """Return the person in a clip, or the clip's own name if that is unknown."""
        return self.clips[clip]["subject"] or clip

    def performance(self, clip: str) -> str:
        """Return a name that all camera views of one performance share."""
        return re.sub(self.traits.camera_views, "", clip)

    def file_key(self, clip: str) -> int:
        """Return the size and CRC of a clip's skeleton file as one number, or 0 if the CRC is unknown."""
        copy = Copy(*self.clips[clip]["files"]["skeleton"]["copies"][0])
        return 0 if copy.crc32 is None else (copy.size % 2**32) << 32 | copy.crc32

    def orphans(self) -> list[str]:
        """List the videos and labels whose skeleton was not found."""
        clips = (clip for clip in self.clips.values() if "skeleton" not in clip["files"])
        return [str(Copy(*file["copies"][0])) for clip in clips for file in clip["files"].values()]

    @property
    def ignored_files(self) -> int:
        return sum(source["ignored"] for source in self.sources.values())

    def path(self, stage: str, shard: str) -> Path:
        return self.folder / self.stages[stage]["folder"] / f"{shard}.h5"

    def finished(self, stages: Iterable[str], among: Container[str] | None = None) -> Finished:
        """Return the headers of the up-to-date shards of `stages` and the stages they read, within `among` if given."""
        done: Finished = {}

        def visit(stage: str) -> None:
            entry = self.stages[stage]
            for earlier in entry["reads"]:
                if earlier not in done:
                    visit(earlier)
            done[stage] = {}
            for shard, raw_hash in entry["shards"].items():
                if (among is None or shard in among) and all(shard in done[earlier] for earlier in entry["reads"]):
                    inputs = shard_inputs(raw_hash, {e: done[e][shard] for e in entry["reads"]})
                    header = read_header(self.path(stage, shard))
                    if header and header.inputs == inputs:
                        done[stage][shard] = header

        for stage in stages:
            if stage not in done:
                visit(stage)
        return done

    def pending(self, stage: str, done: Finished | None = None) -> list[str]:
        """List the shards that are unfinished, or outdated and can be redone, in `stage` or a stage that it reads."""
        entry, done = self.stages[stage], done or self.finished([stage])
        version, role = entry.get("version", FIRST_VERSION), entry.get("role")
        earlier = {shard for name in entry["reads"] for shard in self.pending(name, done)}

        def can_be_renewed(shard: str) -> bool:
            records = read_shard(self.path(stage, shard), ()).records
            old = (self.clips[clip]["files"] for clip, r in records.items() if r.state == "ok" and r.version != version)
            return any(not role or not files[role].get("gone") for files in old)

        return [
            shard
            for shard in entry["shards"]
            if shard in earlier
            or shard not in done[stage]
            or (done[stage][shard].version != version and can_be_renewed(shard))
        ]

    def readable_shards(self, stages: Sequence[str], partial: bool, done: Finished | None = None) -> list[str]:
        """List the shards that all of `stages` have finished. Unless `partial`, an unfinished stage is refused."""
        done = done or self.finished(stages)
        for stage, entry in self.stages.items():
            if stage in done and not partial and len(done[stage]) < len(entry["shards"]):
                needs_images = "features" in stages and not self.settings["images"]
                command = self.command("prepare") + (" with --images" if needs_images else "")
                raise PosecastError(
                    f"stage {stage} of {self.folder} is unfinished ({len(done[stage])} of {len(entry['shards'])} "
                    f"shards): run {command}, or pass --partial to use what is there"
                )
        return [shard for shard in self.stages["parse"]["shards"] if all(shard in done[stage] for stage in stages)]

    def identity(self, with_features: bool = False) -> str:
        """Return a hash of everything in this preparation that decides a score. It reads only the shards' tables."""
        stages = self.window_stages(with_features)
        done, usable = self.finished(stages), self.usable()
        contents = {
            # Feature vectors are left out, as their bits differ between devices.
            f"{stage} {clip}": [crc for name, crc in record.checksums.items() if name != "features"]
            for stage in stages
            for shard in done[stage]
            for clip, record in read_shard(self.path(stage, shard), ()).records.items()
            if clip in usable and clip not in self.copies
        }
        places = {name: [clip["split"], clip["subject"]] for name, clip in usable.items() if name not in self.copies}
        facts = [self.fps, self.up, self.actions, self.settings["observed"], self.settings["future"]]
        encoder = self.stages["features"]["folder"] if with_features else None
        return fingerprint(contents, places, facts, encoder, [asdict(getattr(self, key)) for key in _RECORDS])


def shard_inputs(raw_hash: str, earlier: Mapping[str, Header]) -> str:
    """Return the hash of all that a shard is computed from: raw files, and the shards of earlier stages."""
    return fingerprint(raw_hash, {stage: header.digest for stage, header in earlier.items()})
