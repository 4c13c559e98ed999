"""This module defines the readers' result (`Recording`), their options (`Layout`) and their size limits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.motion.units import mm_per_unit
from posecast.pipeline.sources.raw import DamagedInputError, RawFile

MAX_MB = 512
MAX_JOINTS = 5000  # in a file, counting props and unlabelled markers
MAX_JOINT_FRAMES = 20_000_000  # 7 hours of 25 joints at 30 frames a second


class UnstatedError(DamagedInputError):
    """A file cannot be used until clips.toml gives `key`. `proposal` is the likeliest value."""

    def __init__(self, file: RawFile, what: str, key: str, proposal: object) -> None:
        super().__init__(f"{file}: {what}: state it in clips.toml, as in {key} = {json.dumps(proposal)}")
        self.key, self.proposal = key, proposal


@dataclass(frozen=True, kw_only=True)
class Recording:
    """The contents of a motion file, in its own units and axes. A field is None if the file does not give it.

    A row is one moment, or with `bodies` one body at one moment. A name may begin with its subject, as in `Ann:LASI`.
    """

    positions: Array  # (rows, joints, 3), NaN where the file has no value
    joints: Sequence[str] | None = None
    parents: Sequence[int] | None = None  # an index for each joint, and -1 at the top
    extras: Sequence[str] = ()  # joints that are used only if clips.toml names them
    computed: bool = False  # the positions come from rotations, so (0, 0, 0) does not mean a lost joint
    mm_per_unit: float | None = None
    usual_up: str | None = None  # the format's up axis, unless the body shows another
    rate: float | None = None  # frames a second
    times: Array | None = None  # (rows,)
    seconds_per_tick: float | None = None  # the unit of `times`
    frames: Array | None = None  # (rows,) frame numbers
    bodies: Array | None = None  # (rows,) IDs
    confidence: Array | None = None  # (rows, joints)
    pixels: Array | None = None  # (rows, joints, 2)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The keys of clips.toml that a reader needs. docs/own-data.md explains the keys of the same names."""

    joints: Sequence[str] = ()  # the joints that are wanted; a reader may skip all others
    columns: Sequence[str | Sequence[str]] = ()
    time_column: str | None = None
    frame_column: str | None = None
    body_column: str | None = None


def check_size(file: RawFile, frames: int, joints: int) -> None:
    """Refuse a recording that is over the limits. Readers call this before they allocate its arrays."""
    if joints > MAX_JOINTS:
        raise file.damaged(f"{joints} joints are over the limit of {MAX_JOINTS}: export fewer")
    if frames * max(joints, 1) > MAX_JOINT_FRAMES:
        limit = MAX_JOINT_FRAMES // max(joints, 1)
        raise file.damaged(f"{frames} frames of {joints} joints are over the limit of {limit}: split the recording")


def stated_unit(name: str) -> float | None:
    """Return the millimetres in a unit that a file names, or None if the name is no unit of length."""
    try:
        return mm_per_unit(name.strip()) if name.strip().isalpha() else None
    except PosecastError:
        return None


def stated_rate(value: str | float) -> float | None:
    """Parse the frame rate in a file's header. Return None if it is not a plausible rate: some tools write 0."""
    try:
        rate = float(str(value).replace(",", "."))
    except ValueError:
        return None
    return rate if 0 < rate < 1e6 else None
