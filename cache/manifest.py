"""A preparation's manifest: its sources, the clips in them, its settings and its stage folders."""

import json
import os
import re
import zlib
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict

from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import check_format, write_atomically
from posecast.core.hashing import fingerprint
from posecast.motion.skeleton import Skeleton

from .shard import FORMAT, Header, read_header

SPLITS = ("train", "val", "test")
DEFAULT_NAME = "default"


class Copy(NamedTuple):
    """One place where a raw file lies. Archive members have a CRC, loose files a time."""

    source: str  # a folder or an archive
    member: str  # the path inside it
    size: int
    crc32: int | None
    mtime_ns: int | None

    def __str__(self) -> str:
        return f"{self.source}{':' if self.mtime_ns is None else '/'}{self.member}"


class FileEntry(TypedDict):
    fingerprint: str
    copies: list[Any]  # each a `Copy`, or the list that JSON makes of one
    conflict: bool  # the copies differ


class ClipEntry(TypedDict):
    shard: str | None  # None for a clip that the dataset excludes
    split: str
    subject: str
    files: dict[str, FileEntry]  # by role: "skeleton", "video", ...


class SourceEntry(TypedDict):
    seen_as: list[int] | None  # an archive's size and times when scanned; None for a folder
    ignored: int  # files in it that belong to no clip
    problem: str


class StageEntry(TypedDict):
    folder: str
    reads: list[str]
    shards: dict[str, str]  # the shards to make, each with a hash of its clips and their raw files


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How a dataset's literature averages errors. By default: over the kept joints and all windows."""

    joints: int | None = None  # the number that the weighted sum over kept joints is divided by
    weights: dict[str, int] = field(default_factory=dict)  # of joints that count more than once
    takes: int = 0  # if set, the mean is over actions, and a tested action needs this many clips


def preparation_folder(cache: str | os.PathLike[str], dataset: str, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise SettingsError(f"--name must start with a letter or digit and hold only those and ._+-: {name!r}")
    return Path(cache).expanduser().absolute() / dataset / name


@dataclass(kw_only=True)
class Manifest:
    folder: Path
    dataset: str
    skeleton: Skeleton  # of the `joints` stage
    fps: float
    actions: list[str]
    scoring: Scoring = field(default_factory=Scoring)
    notes: list[str] = field(default_factory=list)  # what a user of this data should know
    description: dict[str, Any] = field(default_factory=dict)  # of a dataset that the user defines
    settings: dict[str, Any] = field(default_factory=dict)
    raw: list[str] = field(default_factory=list)  # the paths given to --raw
    sources: dict[str, SourceEntry] = field(default_factory=dict)
    clips: dict[str, ClipEntry] = field(default_factory=dict)
    withdrawn: dict[str, str] = field(default_factory=dict)  # damaged files that were deleted, and why
    stages: dict[str, StageEntry] = field(default_factory=dict)  # each after those it reads

    @classmethod
    def open(cls, cache: str | os.PathLike[str], dataset: str, name: str = DEFAULT_NAME) -> Self:
        folder = preparation_folder(cache, dataset, name)
        path = folder / "manifest.json"
        try:
            content = path.read_bytes()
            stored = json.loads(content)
            check_format(stored.pop("format"), FORMAT, path)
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
        stored |= {"skeleton": Skeleton(**stored["skeleton"]), "scoring": Scoring(**stored["scoring"])}
        return cls(folder=folder, **stored)

    def save(self) -> None:
        path = self.folder / "manifest.json"
        stored = vars(self) | {"skeleton": asdict(self.skeleton), "scoring": asdict(self.scoring)}
        del stored["folder"]
        body = json.dumps(stored, separators=(",", ":")).encode().removeprefix(b"{")
        content = b'{"format": %d, "crc32": %d,\n%s' % (FORMAT, zlib.crc32(body), body)
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)

    @property
    def judge(self) -> str:
        """The stage whose shards tell which windows a clip has."""
        return "filter" if "filter" in self.stages else "joints"

    def window_stages(self, with_features: bool) -> list[str]:
        """Those that a reader of windows opens."""
        if with_features and "features" not in self.stages:
            raise SettingsError(f"{self.dataset} has no images, so it has no features")
        return [self.judge, "joints", *(["features"] if with_features else [])]

    def command(self, verb: str) -> str:
        """The command that does `verb` to this preparation, for messages."""
        name = "" if self.folder.name == DEFAULT_NAME else f" --name {self.folder.name}"
        return f"`posecast {verb} {self.dataset}{name}`"

    def usable(self) -> dict[str, ClipEntry]:
        """The clips that have a skeleton and are not excluded, sorted by name."""
        clips = sorted(self.clips.items())
        return {name: clip for name, clip in clips if clip["shard"] is not None and "skeleton" in clip["files"]}

    def members(self) -> dict[str, list[str]]:
        """The usable clips of each shard."""
        shards: dict[str, list[str]] = {}
        for name, clip in self.usable().items():
            shards.setdefault(str(clip["shard"]), []).append(name)
        return shards

    def orphans(self) -> list[str]:
        """Videos and labels whose skeleton was not found."""
        clips = (clip for clip in self.clips.values() if "skeleton" not in clip["files"])
        return [str(Copy(*file["copies"][0])) for clip in clips for file in clip["files"].values()]

    @property
    def ignored_files(self) -> int:
        return sum(source["ignored"] for source in self.sources.values())

    def path(self, stage: str, shard: str) -> Path:
        return self.folder / self.stages[stage]["folder"] / f"{shard}.h5"

    def finished(self, stages: Iterable[str], among: Container[str] | None = None) -> dict[str, dict[str, Header]]:
        """For `stages` and all they read, the shards that were made from just what is there now."""
        done: dict[str, dict[str, Header]] = {}

        def visit(stage: str) -> None:
            entry = self.stages[stage]
            for earlier in entry["reads"]:
                if earlier not in done:
                    visit(earlier)
            done[stage] = {}
            for shard, stamp in entry["shards"].items():
                if (among is None or shard in among) and all(shard in done[earlier] for earlier in entry["reads"]):
                    inputs = shard_inputs(stamp, {e: done[e][shard] for e in entry["reads"]})
                    header = read_header(self.path(stage, shard))
                    if header and header.inputs == inputs:
                        done[stage][shard] = header

        for stage in stages:
            if stage not in done:
                visit(stage)
        return done

    def readable_shards(self, stages: Sequence[str], partial: bool) -> list[str]:
        """The shards that all of `stages` have finished. Unless `partial`, an unfinished stage is refused."""
        done = self.finished(stages)
        for stage, entry in self.stages.items():
            if stage in done and not partial and len(done[stage]) < len(entry["shards"]):
                mend = self.command("prepare") + (" with --images" if stage in ("crop", "features") else "")
                raise PosecastError(
                    f"stage {stage} of {self.folder} is unfinished ({len(done[stage])} of {len(entry['shards'])} "
                    f"shards): run {mend}, or pass --partial to use what is there"
                )
        return [shard for shard in self.stages["parse"]["shards"] if all(shard in done[stage] for stage in stages)]


def shard_inputs(stamp: str, earlier: Mapping[str, Header]) -> str:
    """The hash of all that a shard is computed from: raw files, and the shards of earlier stages."""
    return fingerprint(stamp, {stage: header.digest for stage, header in earlier.items()})
