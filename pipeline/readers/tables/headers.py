"""This module classifies columns by name: a joint's coordinate, times, frame numbers or body IDs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from posecast.pipeline.readers.recording import stated_unit

MAX_NAME = 200  # only this many characters of a column's name are read
CONFIDENCE = "confidence|conf|likelihood|visibility|vis|score|probability|prob|tracking_?state|state"
FIELD_LAST = re.compile(rf"(?P<joint>.*?)(?P<field>{CONFIDENCE}|(?<![a-z])c|[xyzuvw])[\W_]*", re.IGNORECASE)
FIELD_FIRST = re.compile(rf"(?P<field>{CONFIDENCE}|c(?![a-z])|[xyzuvw])(?P<joint>.+)", re.IGNORECASE)
UNIT = re.compile(r"[ _(\[]+(mm|cm|m|in|meters|metres|millimeters|millimetres)[)\]]?$", re.IGNORECASE)
AXIS_WORLD = re.compile(r"(?<![a-z])([xyz])[\W_]*world$", re.IGNORECASE)
POSITION_WORD = re.compile(r"(?<=.)(?:[\W_]+(?i:pos|position|translation|location|3d)|Pos|Position)$")
NOT_POSITION = {
    *("rot", "rotation", "ori", "orientation", "quat", "quaternion", "q", "euler", "angle", "angles"),
    *("vel", "velocity", "acc", "accel", "acceleration", "gyro", "force", "moment"),
}

SECONDS_PER = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanosec", "nanosecond", "nanoseconds"), 1e-9),
}
TIME_WORDS = {"time", "times", "timestamp", "timestamps", "timespan", "stamp", "datetime", "elapsed", "ticks", "ts"}
DURATION_WORDS = {"delta", "diff", "duration", "latency", "processing", "inference", "exposure", "zone", "code"}
FRAME = re.compile(
    r"(?:n|video|image|color|depth)?(?:frames?|frm)(?:num|number|no|nr|id|idx|index|count|counter|n)?"
    r"|f(?:num|no|idx|id)|sample(?:num|number|idx|index)?"
)
BODY = re.compile(
    r"(?:body|person|people|track|tracking|skeleton|user|player|human|actor|subject)(?:tracking)?"
    r"(?:id|idx|index|num|number|no)?|individuals?|pid"
)
JOINT = re.compile(
    r"(?:joint|landmark|keypoint|marker|bodypart|bone|node|point|kp|lm)s?(?:name|type|id|idx|index)?|name|label|part"
)
INDEX = re.compile(r"|unnamed0|index|idx")


class Markers(NamedTuple):
    header: list[str]  # a name for every column
    joints: list[str]
    columns: list[int]  # x, y and z of each joint in turn


class JointColumns(NamedTuple):
    name: str
    fields: dict[str, list[int]]  # the columns for x, y, z, u, v and c, the confidence


def column_key(name: str) -> str:
    """Return a name without its case and punctuation: `Left Hand.X` and `left_hand_x` are one column."""
    return re.sub(r"[\W_]+", "", name[:MAX_NAME].casefold())


def words_of(name: str) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[a-zµμ]+|[A-Z]+(?![a-z])", name[:MAX_NAME])]


def is_time(name: str) -> bool:
    words = set(words_of(name))
    if words & DURATION_WORDS:
        return False
    return bool(words & TIME_WORDS) or words - SECONDS_PER.keys() == {"t"} or column_key(name) in SECONDS_PER


def seconds_per_tick(name: str) -> float | None:
    """Return the unit that a time column's name gives, as `timestamp_usec` and `Time (s)` do."""
    return next((SECONDS_PER[word] for word in words_of(name)[::-1] if word in SECONDS_PER), None)


def fill_names(names: Sequence[str], width: int) -> list[str]:
    """Repeat each name over the empty cells that follow it, as far as `width`."""
    filled = [""]
    for column in range(width):
        filled.append((names[column] if column < len(names) else "") or filled[-1])
    return filled[1:]


def marker_columns(names: Sequence[str], axes: Sequence[str], wanted: Sequence[bool] | None = None) -> Markers:
    """Find each X, Y, Z in a row of axes, and its name in a row above. `wanted` marks the columns to look at."""
    names = fill_names(names, len(axes))
    starts = [n for n in range(len(axes)) if [axis.upper() for axis in axes[n : n + 3]] == ["X", "Y", "Z"]]
    starts = [n for n in starts if wanted is None or any(wanted[n : n + 1])]
    header = [f"{name} {axis}".strip() for name, axis in zip(names, axes, strict=True)]
    return Markers(header, [names[n] for n in starts], [n + axis for n in starts for axis in range(3)])


def joint_columns(header: Sequence[str]) -> list[JointColumns]:
    """Group names such as `hips_x`, `PELVIS (x)` or `X_NOSE` by joint. Rotations and velocities are left out."""
    names = [AXIS_WORLD.sub(r"world_\1", UNIT.sub("", name[:MAX_NAME])) for name in header]
    readings = []
    for pattern in (FIELD_LAST, FIELD_FIRST):
        joints: dict[str, JointColumns] = {}
        for column, name in enumerate(names):
            if match := pattern.fullmatch(name):
                joint = POSITION_WORD.sub("", re.sub(r"^[\W_]+|[\W_]+$", "", match["joint"]))
                field = match["field"].lower() if len(match["field"]) == 1 else "c"
                joints.setdefault(column_key(joint), JointColumns(joint, defaultdict(list))).fields[field].append(
                    column
                )
        readings.append([j for j in joints.values() if "w" not in j.fields and not NOT_POSITION & {*words_of(j.name)}])
    return _prefer_world(max(readings, key=lambda joints: sum(map(has_position, joints))))


def _prefer_world(joints: list[JointColumns]) -> list[JointColumns]:
    """If a table has MediaPipe's image and world landmarks, take the world ones. Confidence may come from either."""
    by_key = {column_key(joint.name): joint for joint in joints}
    world = [joint for joint in joints if has_position(joint) and "world" in words_of(joint.name)]
    if 2 * len(world) < sum(map(has_position, joints)):
        return joints
    names = [re.sub(r"(?i)[\W_]*world", "", joint.name).strip("_ .") for joint in world]
    twins = [by_key.get(column_key(name), joint) for name, joint in zip(names, world, strict=True)]
    pairs = zip(names, twins, world, strict=True)
    return [JointColumns(name, twin.fields | joint.fields) for name, twin, joint in pairs] or joints


def has_position(joint: JointColumns) -> bool:
    return all(axis in joint.fields for axis in "xyz")


def common_unit(names: Sequence[str]) -> float | None:
    """Return the millimetres in the unit that all these names end with, as `hips_x (m)` does."""
    units = {stated_unit(match[1]) if (match := UNIT.search(name[:MAX_NAME])) else None for name in names}
    return units.pop() if len(units) == 1 else None
