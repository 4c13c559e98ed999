"""This module reads clips.toml, the metadata that a user's recordings lack. docs/own-data.md explains its keys."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

from posecast.cache.manifest import SPLITS, Copy
from posecast.core.errors import PosecastError
from posecast.motion.axes import check_up
from posecast.motion.known import known_joints
from posecast.motion.units import mm_per_unit
from posecast.pipeline.readers import Layout
from posecast.pipeline.readers.recording import MAX_JOINTS
from posecast.pipeline.sources.raw import DamagedInputError, RawFile

MAX_SKELETON_JOINTS = 500

Rate = Annotated[float, Meta(gt=0, le=10_000)]
Size = Annotated[int, Meta(gt=0)]


class Findings(Struct, kw_only=True, frozen=True):
    """The values that `Survey` inferred from the recordings. They are stored, so that new files do not change them."""

    basis: str = ""  # a hash of the clips.toml keys that the survey depended on
    fps: float | None = None
    up: str | None = None
    skeleton: str | None = None
    joints: list[str] | None = None
    parents: list[int] | None = None  # the files' own tree
    summary: list[str] = []  # for `check`
    notes: list[str] = []


class Description(Struct, kw_only=True, frozen=True):
    """The keys of clips.toml, and in `found` the values that were inferred from the recordings."""

    fps: Annotated[float, Meta(gt=0, le=1000)] | None = None
    recorded_fps: Rate | None = None
    units: str | float | None = None
    up: str | None = None

    skeleton: str | None = None
    joints: Annotated[list[str], Meta(min_length=2, max_length=MAX_SKELETON_JOINTS)] | None = None
    parents: list[str | int] | None = None
    root: str | None = None
    head: str | None = None
    foot: str | None = None
    pairs: list[Annotated[list[str], Meta(min_length=2, max_length=2)]] | None = None
    groups: list[Annotated[dict[str, list[str]], Meta(min_length=1)]] = []

    indices: list[Annotated[int, Meta(ge=0, lt=MAX_JOINTS)]] | None = None
    columns: list[str | Annotated[list[str], Meta(min_length=1, max_length=50)]] = []
    time_column: str | None = None
    frame_column: str | None = None
    body_column: str | None = None
    time_unit: Literal["s", "ms", "us", "ticks", "ns", "frames"] | None = None
    min_confidence: Annotated[float, Meta(ge=0)] = 0.3

    frame_size: tuple[Size, Size] | None = None
    unrotated_pixels: bool = False

    names: str = ""
    actions: Annotated[list[str], Meta(max_length=30_000)] = []
    exclude: list[str] = []
    splits: dict[str, list[str]] = {}
    seed: int = 0

    found: Findings = Findings()

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Self:
        try:
            return msgspec.convert(stored, cls)
        except msgspec.ValidationError as error:
            raise PosecastError(f"clips.toml: {error}") from None

    @property
    def file_order(self) -> list[str] | None:
        """The joint names, in order, to assume for a file that does not name its joints."""
        return known_joints(self.skeleton) if self.skeleton else self.joints

    @property
    def layout(self) -> Layout:
        return Layout(
            joints=[] if self.indices else self.file_order or [],
            columns=self.columns,
            time_column=self.time_column,
            frame_column=self.frame_column,
            body_column=self.body_column,
        )

    @property
    def up_axis(self) -> str | None:
        return check_up(self.up) if self.up else self.found.up


KEYS = {field.name: field.type for field in msgspec.structs.fields(Description) if field.name != "found"}
SKELETON_KEYS = ("skeleton", "joints", "parents", "root", "head", "foot", "pairs", "groups")
# The keys, besides the joints and the units, that decide which poses a file gives.
READING_KEYS = (
    *("recorded_fps", "up", "indices", "columns", "time_column", "frame_column", "body_column"),
    *("time_unit", "min_confidence"),
)


def read_stated(tomls: Iterable[Copy]) -> dict[str, Any] | None:
    """Return the contents of clips.toml among `tomls`, or else of any TOML file that sets fps or units, or None."""
    copies = list(tomls)
    named = [copy for copy in copies if copy.member.lower().replace("\\", "/").rpartition("/")[2] == "clips.toml"]
    read = {str(copy): _parse(RawFile.at(copy)) for copy in named}
    for copy in [] if named else copies:
        with suppress(DamagedInputError):  # another tool's settings are none of our business
            if (stated := _parse(RawFile.at(copy))).keys() & {"fps", "units"}:
                read[str(copy)] = stated
    if not read:
        return None
    (path, first), *others = read.items()
    if any(stated != first for _, stated in others):
        raise PosecastError(f"{' and '.join(read)} differ: keep one, named clips.toml")
    if faults := find_faults(first):
        raise PosecastError(f"{path}: {'; '.join(faults)}")
    return first


def _parse(file: RawFile) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read(1).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise file.damaged("save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise file.damaged(f"is not valid TOML: {error}") from None


def find_faults(stated: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each key that is unknown, has a wrong value or contradicts another."""
    checks = {"units": mm_per_unit, "up": check_up, "skeleton": known_joints, "names": _check_names}
    faults = []
    for key, value in stated.items():
        try:
            if key not in KEYS:
                raise PosecastError(f"{key} is not one of {', '.join(KEYS)}")
            msgspec.convert(value, KEYS[key])
            if key in checks:
                checks[key](value)
            if key == "splits" and (unknown := sorted(value.keys() - {*SPLITS})):
                raise PosecastError(f"the split {unknown[0]!r} is not one of {', '.join(SPLITS)}")
        except msgspec.ValidationError as error:
            faults.append(f"{key} cannot be {value!r:.60} ({str(error).replace(' | null', '')})")
        except PosecastError as error:
            faults.append(str(error))
    if "parents" in stated and "skeleton" in stated:
        faults.append("parents cannot be given beside skeleton")
    elif "parents" in stated and "joints" not in stated:
        faults.append("parents needs joints, in the same order")
    return faults


def _check_names(form: str) -> None:
    if not 0 < form.count("*") + form.count("{") <= 4:
        raise PosecastError(f'names must be like "{{subject}}_{{action}}_*", with 1 to 4 wildcards, not {form!r:.60}')


def toml_line(key: str, value: object) -> str:
    """Return the TOML line `key = value`. Strings, numbers and lists of them are the same in JSON and TOML."""

    def write(value: object) -> str:
        if isinstance(value, dict):
            return "{ " + ", ".join(f"{write(name)} = {write(entry)}" for name, entry in value.items()) + " }"
        if isinstance(value, list):
            return f"[{', '.join(map(write, value))}]"
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    return f"{key} = {write(value)}"
