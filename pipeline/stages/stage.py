"""What a stage is: a function of one clip, and a declaration of all that its result depends on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from posecast.cache.manifest import FileEntry, Manifest
from posecast.core.arrays import Arrays
from posecast.core.hashing import fingerprint
from posecast.pipeline.sources.raw import RawFile


@dataclass(frozen=True)
class Clip:
    name: str
    files: Mapping[str, RawFile]  # by role
    earlier: Mapping[str, Arrays]  # by stage
    previous: Arrays  # this stage's stored arrays for the clip, to reuse; empty if its first raw file has changed


@dataclass(frozen=True, kw_only=True)
class Stage:
    work: Callable[[Clip], Arrays]
    reads: tuple[str, ...] = ()  # earlier stages
    only: tuple[str, ...] | None = None  # those of their arrays that it needs, if not all
    roles: tuple[str, ...] = ()  # raw files; a clip without the first is passed over
    settings: Mapping[str, Any] = field(default_factory=dict)  # decide the result, and name the folder
    extent: Mapping[str, Any] = field(default_factory=dict)  # settings whose change reuses `Clip.previous`
    about: Mapping[str, Any] = field(default_factory=dict)  # describes the arrays, in each shard
    version: int = 1  # raise it when the result changes, and stored clips are redone where their files exist
    conversion: Mapping[str, Any] = field(default_factory=dict)  # a change in these counts as a new version
    needs_gpu: bool = False  # whether a cluster should give its jobs one
    threaded: bool = False  # `work` releases the GIL and shares one network, so threads beat processes

    @property
    def full_version(self) -> str:
        """`version` and `conversion` together, as shards store them."""
        return f"{self.version}-{fingerprint(dict(self.conversion))}" if self.conversion else str(self.version)

    def files(self, manifest: Manifest, clips: list[str]) -> dict[str, dict[str, FileEntry]]:
        """Return those of `clips` that this stage works on, with the raw files that it reads."""
        held = {clip: manifest.clips[clip]["files"] for clip in clips}
        return {
            clip: {role: files[role] for role in self.roles if role in files}
            for clip, files in held.items()
            if not self.roles or self.roles[0] in files
        }
