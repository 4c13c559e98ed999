"""What the stages need to know about a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ...cache import Skeleton
from ...cache.manifest import Scoring
from ...cache.shard import Arrays
from ..stage import Clip


class Placement(NamedTuple):
    shard: str | None  # None leaves the clip out
    split: str
    subject: str


@dataclass(frozen=True, kw_only=True)
class Dataset:
    looks_for: str  # its files, in words
    # From a file's path, and a way to read its first bytes, to (clip, role); None if it is no clip's.
    identify: Callable[[PurePosixPath, Callable[[], bytes]], tuple[str, str] | None]
    place: Callable[[str], Placement]  # from the clip's name alone
    read: Callable[[Clip], Arrays]  # returns what `parse.stage` describes, with zeros or NaN if missing
    roles: tuple[str, ...] = ("skeleton",)  # the files that `read` takes
    zero_is_missing: bool = True  # a joint at exactly (0, 0, 0)
    recorded: Skeleton
    kept: Skeleton
    head: str | None = None
    foot: str | None = None
    fps: float
    actions: Sequence[str]
    frame_size: tuple[int, int] | None = None  # of the video that pixel coordinates refer to
    stages: tuple[str, ...] = ("parse", "select", "filter", "joints", "crop", "features")
    scoring: Scoring = field(default_factory=Scoring)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings
