"""Biovision hierarchies: a tree of joints, and each joint's rotation in each frame.

pybvh refuses position channels below the root and PyMotion ignores them, so the forward kinematics are here.
"""

import io
import re
from dataclasses import dataclass, field

import numpy as np

from posecast.core.arrays import Array
from posecast.pipeline.sources.raw import RawFile

from .recording import MAX_MB, Layout, Recording, check_size

MAX_HEADER_BYTES, MAX_NUMBER_BYTES = 2 << 20, 32
COMMON_RATES = (24, 25, 30, 50, 60, 90, 100, 120, 240)
MOTION = re.compile(rb"\bMOTION\s+Frames\s*:\s*(\d{1,12})\s+Frame\s*Time\s*:\s*(\d*\.?\d+(?:e-?\d{1,3})?)\s", re.I)
STATEMENT = re.compile(
    r"\b(?:ROOT|JOINT)[ \t]+(?P<joint>[^\r\n{]+)|(?P<end>\bEnd\s*Site\b)|(?P<close>})"
    r"|\bOFFSET(?P<offset>(?:\s+[^\s}]+){3})"
    r"|\bCHANNELS\s+(?P<count>\d{1,2})(?P<channels>(?:\s+[XYZ](?:position|rotation|scale))*)",
    re.I,
)


@dataclass
class _Joint:
    name: str
    parent: int
    is_end: bool
    offset: Array | None = None
    channels: list[tuple[int, str, int]] = field(default_factory=list)  # axis, kind and column, in the file's order


def read_bvh(file: RawFile, layout: Layout) -> Recording:
    text = file.read(MAX_MB)
    if not (motion := MOTION.search(text, 0, MAX_HEADER_BYTES)):
        raise file.damaged("is not BVH: it has no MOTION section with Frames and Frame Time")
    joints = _read_hierarchy(file, text[: motion.start()].decode(errors="replace"))
    frames, width = int(motion[1]), sum(len(joint.channels) for joint in joints)
    if not (frames and width):
        raise file.damaged("holds no frames")
    check_size(file, frames, max(len(joints), width // 3))
    values = _read_motion(file, text[motion.end() :], frames, width)
    with np.errstate(all="ignore"):
        positions = _forward_kinematics(joints, values)
        if _starts_in_rest_pose(joints, values, positions):
            positions[0] = np.nan
    return Recording(
        positions=positions,
        joints=[joint.name for joint in joints],
        parents=[joint.parent for joint in joints],
        extras=[joint.name for joint in joints if joint.is_end],
        computed=True,
        usual_up="y",
        rate=_rate(motion[2].decode()),
    )


def _read_hierarchy(file: RawFile, header: str) -> list[_Joint]:
    joints: list[_Joint] = []
    current, column = -1, 0
    for statement in STATEMENT.finditer(header):
        try:
            if statement["joint"]:
                joints.append(_Joint(statement["joint"].strip(), current, is_end=False))
                current = len(joints) - 1
            elif current < 0:
                raise ValueError("it is not inside a ROOT or JOINT block")
            elif statement["end"]:
                joints.append(_Joint(f"{joints[current].name[:200]}_End", current, is_end=True))
                current = len(joints) - 1
            elif statement["close"]:
                current = joints[current].parent
            elif statement["offset"]:
                joints[current].offset = np.array(statement["offset"].split(), np.float64)
            elif len(channels := statement["channels"].lower().split()) == int(statement["count"]):
                joints[current].channels += [("xyz".index(c[0]), c[1:], column + n) for n, c in enumerate(channels)]
                column += len(channels)
            else:
                raise ValueError(f"it lists {len(channels)} known channels")
        except ValueError as error:
            line = header.count("\n", 0, statement.start()) + 1
            raise file.damaged(f"cannot read {statement[0][:60]!r}: {error}", line) from None
    if unfinished := [joint for n, joint in enumerate(joints) if joint.offset is None or n == current]:
        raise file.damaged(f"the joint {unfinished[0].name!r} lacks its OFFSET or its closing brace")
    return joints


def _read_motion(file: RawFile, text: bytes, frames: int, width: int) -> Array:
    """Return the (channels, frames) values. Some tools count one frame too many or too few."""
    text = text.strip(b" \t\r\n\0\x1a")
    if not width <= len(text) <= MAX_NUMBER_BYTES * (frames + 1) * (width + 1):
        raise file.damaged(f"its MOTION section is too short or too long for the {frames} frames that it states")
    try:
        values = np.loadtxt(io.TextIOWrapper(io.BytesIO(text), "latin-1"), ndmin=2, comments=None)
    except ValueError as error:
        reason = str(error).partition(";")[0]
        raise file.damaged(f"its MOTION section is not rows of {width} numbers ({reason})") from None
    if values.shape[1] != width or abs(len(values) - frames) > 1:
        raise file.damaged(
            f"it states {frames} frames of {width} channels, and holds {len(values)} of {values.shape[1]}"
        )
    return np.ascontiguousarray(values.T)


def _forward_kinematics(joints: list[_Joint], values: Array) -> Array:
    """Return (frames, joints, 3). A joint's orientation is held as its three axes, each (3, frames)."""
    positions = np.zeros((len(joints) + 1, 3, values.shape[1]))  # the last one is the world's origin
    orientations = {-1: list(np.eye(3)[..., None])}
    for number, joint in enumerate(joints):
        assert joint.offset is not None
        axes, offset = list(orientations[joint.parent]), list(joint.offset)
        moving = {axis: values[column] for axis, kind, column in joint.channels if kind == "position"}
        # Position channels take the place of the offset, but some tools fill them with zeros.
        if joint.parent < 0 or any(channel.any() for channel in moving.values()):
            offset = [moving.get(axis, offset[axis]) for axis in range(3)]
        positions[number] = positions[joint.parent] + sum(a * length for a, length in zip(axes, offset, strict=True))
        for axis, kind, column in joint.channels:
            if kind == "rotation":
                angle, a, b = np.radians(values[column]), (axis + 1) % 3, (axis + 2) % 3
                cos, sin = np.cos(angle), np.sin(angle)
                axes[a], axes[b] = cos * axes[a] + sin * axes[b], cos * axes[b] - sin * axes[a]
            elif kind == "scale":
                axes[axis] = axes[axis] * values[column]
        orientations[number] = axes
    return positions[:-1].transpose(2, 0, 1)


def _starts_in_rest_pose(joints: list[_Joint], values: Array, positions: Array) -> bool:
    """Tell whether the first frame is an added T-pose: it has hardly any rotation, and the body leaps out of it."""
    angles = values[[column for joint in joints for _, kind, column in joint.channels if kind == "rotation"], :2]
    if len(positions) < 10 or len(angles) < 12:
        return False
    steps = np.abs(np.diff(positions[:5], axis=0)).max(axis=(1, 2))
    return bool((angles[:, 0] == 0).mean() > 0.7 and steps[0] > 5 * steps[1:].max())


def _rate(frame_time: str) -> float | None:
    """Return the frame rate for a Frame Time. Tools round or truncate it, so 0.0166 and 0.017 both give 60."""
    seconds = float(frame_time)
    if not 1e-6 < seconds < 1e6:
        return None
    rate, last_digit = 1 / seconds, 10.0 ** -len(f"{seconds:.9f}".rstrip("0").partition(".")[2])
    if abs(rate - round(rate)) < 1e-4 * rate:
        return float(round(rate))
    nearest = min(COMMON_RATES, key=lambda common: abs(common - rate))
    return float(nearest) if abs(1 / nearest - seconds) < min(last_digit, 0.001) else rate
