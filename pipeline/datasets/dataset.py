"""What the stages need to know about a dataset."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from posecast.cache.manifest import Scoring, Traits
from posecast.core.arrays import Array, Arrays
from posecast.motion.skeleton import Skeleton
from posecast.pipeline.sources.raw import RawFile
from posecast.pipeline.stages.stage import Clip

VIDEO_SUFFIX = r"\.(?:avi|mp4|mkv|mov|webm)"


class Placement(NamedTuple):
    shard: str | None  # None leaves the clip out
    split: str  # empty to have one assigned
    subject: str  # empty if it is unknown


@dataclass(frozen=True, kw_only=True)
class Dataset:
    # Files
    looks_for: str  # the expected files, in words, for messages
    # From a file's path, and a way to read its first bytes, to (clip, role); None if it is no clip's.
    identify: Callable[[PurePosixPath, Callable[[], bytes]], tuple[str, str] | None]
    place: Callable[[str], Placement]  # from the clip's name alone
    read: Callable[[RawFile], tuple[int, Arrays]]  # a skeleton file's frame count and bodies, as in `parse`
    label: Callable[[Clip, int], Arrays]  # the `action` of each of that many frames
    roles: tuple[str, ...] = ("skeleton",)  # the files that `read` and `label` take
    suffixes: tuple[str, ...] = ()  # of skeleton files; of one take saved in several formats the first is read
    reading: Mapping[str, Any] = field(default_factory=dict)  # what else decides the result of `read`
    conversion: Mapping[str, Any] = field(default_factory=dict)  # like `reading`, but a change is redone in place
    version: int = 1  # raise it when `read` gives other results, and stored clips are read again
    tally: tuple[str, ...] = ()  # what the columns of the array `tally` from `label` count
    zero_is_missing: bool = True  # a joint at exactly (0, 0, 0)

    # Clips
    user_named: bool = False  # whether one name may be used for two recordings, and two names for one
    naming: Any = None  # what decides `identify`; it may not change once clips are stored
    excluded: Collection[str] = ()  # the clips that the user leaves out
    splitting: Any = None  # what decides the splits of `place`; a change assigns all splits anew
    split_schemes: Mapping[str, Callable[[str], str]] = field(default_factory=dict)  # for --splits: a clip's split
    seed: int = 0  # for assigning the splits that `place` leaves open
    joint_remedy: str = ""  # a sentence on how to leave a joint out

    # Bodies
    recorded: Skeleton
    kept: Skeleton
    head: str | None = None
    foot: str | None = None
    fps: float
    up: str | None = None  # the axis that points up, if that is known
    actions: Sequence[str]
    background: int | None = None  # the action of a frame that has no label

    # Videos
    frame_size: tuple[int, int] | None = None  # that pixel coordinates refer to
    unrotated_pixels: bool = False  # whether they refer to the frame as stored, before its rotation tag
    has_pixels: bool = False  # whether `read` may return them
    project: Callable[[Array], Array] | None = None  # from positions to pixels
    spare_frames: Callable[[int], int] = lambda frames: 0  # allowed difference of video and skeleton length
    video_by_time: bool = False  # whether video frames are matched to poses by time, and not row by row

    # Use
    skipped_stages: tuple[str, ...] = ()  # the stages that do not apply to this dataset
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings
    scoring: Scoring = field(default_factory=Scoring)
    traits: Traits = field(default_factory=Traits)
    notes: Callable[[Sequence[str]], list[str]] = lambda clips: []  # what a user of these clips should know
    lacks: Callable[[Sequence[str]], list[str]] = lambda clips: []  # what a full download has and these clips lack


def table(name: str) -> list[str]:
    """Return the lines of a text file in this folder."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()


def lacking(what: str, wanted: Iterable[str], found: Iterable[str]) -> list[str]:
    """Return a line that names those of `wanted` that are not in `found`, if there are any."""
    have = set(found)
    names = [name for name in wanted if name not in have]
    more = f" and {len(names) - 40} more" if len(names) > 40 else ""
    return [f"{what}: {' '.join(names[:40])}{more}"] if names else []
