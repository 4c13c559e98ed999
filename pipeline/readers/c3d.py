"""C3D marker trajectories, with integer or floating-point data in any of the format's three byte orders.

A few changed bytes can make ezc3d crash the process or allocate without bound, so the format is read here.
"""

import math
import re
import struct

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.axes import UP_AXES
from posecast.pipeline.sources.raw import RawFile

from .recording import MAX_MB, Layout, Recording, check_size, stated_rate, stated_unit

BLOCK, MAGIC, LAST_16_BIT = 512, 0x50, 65535
INTEL, DEC, MIPS = 84, 85, 86
# A gait model stores its outputs as points, and lists them in these parameters.
NOT_POSITIONS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")


class _Parameters:
    """The parameter section: for each `GROUP:NAME`, its dimensions and its bytes."""

    def __init__(self, section: bytes, order: str) -> None:
        groups: dict[int, str] = {}
        found: list[tuple[int, str, bytes, bytes]] = []
        start = 4
        while start + 2 < len(section) and section[start]:
            length, group = struct.unpack_from("bb", section, start)
            link = start + 2 + abs(length)
            name = section[start + 2 : link].decode("latin-1").upper()
            (step,) = struct.unpack_from(f"{order}H", section, link)
            if group < 0:
                groups[-group] = name
            else:
                size, rank = struct.unpack_from("bB", section, link + 2)
                shape = section[link + 4 : link + 4 + rank]
                found.append((group, name, shape, section[link + 4 + rank :][: abs(size) * math.prod(shape)]))
            start = link + step if step else len(section)
        self._order = order
        self._values = {f"{groups.get(group)}:{name}": (shape, data) for group, name, shape, data in found}

    def texts(self, name: str) -> list[str]:
        """Return the parameter `name` as strings. A list of more than 255 continues in `NAME2`, `NAME3` and so on."""
        texts: list[str] = []
        for key in (name, *(f"{name}{number}" for number in range(2, 21))):
            shape, data = self._values.get(key, (b"", b""))
            width = (shape[0] if shape else 0) or 1
            texts += [data[at : at + width].decode(errors="replace").strip(" \0") for at in range(0, len(data), width)]
        return texts

    def text(self, name: str) -> str:
        return "".join(self.texts(name)[:1])

    def long_number(self, name: str) -> int | None:
        """Return a number that is stored as two 16-bit words."""
        _, data = self._values.get(name, (b"", b""))
        low, high = struct.unpack(f"{self._order}HH", data) if len(data) == 4 else (0, 0)
        return low + (high << 16) or None


def read_c3d(file: RawFile, layout: Layout) -> Recording:
    content = file.read(MAX_MB)
    try:
        start = (content[0] - 1) * BLOCK
        processor = content[start + 3]
        if content[1] != MAGIC or start < BLOCK or processor not in (INTEL, DEC, MIPS):
            raise file.damaged("is not C3D: its header lacks the C3D signature or a known processor type")
        order = ">" if processor == MIPS else "<"
        markers, analog, first, last, data_block = struct.unpack_from(f"{order}4H6xH", content, 2)
        scale, _, rate = _floats(content[12:24], processor).tolist()
        parameters = _Parameters(content[start : min((data_block - 1) * BLOCK, start + 255 * BLOCK)], order)
    except (IndexError, struct.error, ValueError):
        raise file.damaged("its C3D header is damaged or cut short") from None
    if not markers or not 0 < abs(scale) < math.inf or (data_block - 1) * BLOCK <= start:
        raise file.damaged("holds no markers" if not markers else "its C3D header is damaged")

    data = memoryview(content)[(data_block - 1) * BLOCK :]
    words, word_size = 4 * markers + analog, 4 if scale < 0 else 2
    held = len(data) // (words * word_size)
    frames = last - first + 1
    if (end := parameters.long_number("TRIAL:ACTUAL_END_FIELD") or 0) > LAST_16_BIT:
        first = parameters.long_number("TRIAL:ACTUAL_START_FIELD") or first
        frames = end - first + 1
    elif last == LAST_16_BIT:
        frames = held
    if not 0 <= frames <= held:
        raise file.damaged(f"it states {frames} frames and holds {held}: it is damaged or cut short")
    check_size(file, frames, markers)

    data = data[: frames * words * word_size]
    stored = _floats(data, processor) if scale < 0 else np.frombuffer(data, f"{order}i2")
    points = stored.reshape(frames, words)[:, : 4 * markers].reshape(frames, markers, 4)
    with np.errstate(invalid="ignore"):
        positions = points[..., :3].astype(np.float64)
        positions *= 1 if scale < 0 else scale
        positions[points[..., 3] < 0] = np.nan  # a negative residual marks a gap
    labels = parameters.texts("POINT:LABELS")[:markers]
    labels += [""] * (markers - len(labels))
    up = parameters.text("POINT:Y_SCREEN").lower().lstrip("+-")  # its sign is the screen's, on which y may point down
    return Recording(
        positions=positions,
        joints=[label or f"*{number}" for number, label in enumerate(labels)],
        extras=[*(name for kind in NOT_POSITIONS for name in parameters.texts(f"POINT:{kind}")), *_modelled(labels)],
        mm_per_unit=stated_unit(parameters.text("POINT:UNITS")),
        usual_up=up if up in UP_AXES else None,
        rate=stated_rate(rate),
        frames=np.arange(frames) + max(first - 1, 0),
    )


def _modelled(labels: list[str]) -> list[str]:
    """Return Plug-in Gait's virtual points: the centre of mass, and each bone's origin and three axes."""
    names = set(labels)
    bones = [{label[:-1] + point for point in "OALP"} for label in names if re.fullmatch(r"(.*:)?[A-Z]{3}O", label)]
    return [label for label in labels if "CentreOfMass" in label or any(label in bone <= names for bone in bones)]


def _floats(data: bytes | memoryview, processor: int) -> Array:
    if processor != DEC:
        return np.frombuffer(data, ">f4" if processor == MIPS else "<f4")
    # A DEC number is an IEEE one of four times the value, with its halves swapped.
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, "<u2").reshape(-1, 2)[:, ::-1].copy().view("<f4").ravel() / 4
