"""NumPy's `.npy` and `.npz`. Shapes are checked before any array is unpacked, and nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.pipeline.sources.raw import RawFile

from .recording import MAX_MB, Layout, Recording, check_size, stated_rate

MAX_BODIES = 16  # in an array of four dimensions, the shorter of the first two counts the bodies
# The optional arrays of an .npz, with the names that each may have.
OPTIONAL = {
    "frames": ("frame",),
    "times": ("time", "times", "timestamp", "timestamps"),
    "bodies": ("body",),
    "confidence": ("confidence",),
    "pixels": ("pixels",),
}


def read_npy(file: RawFile, layout: Layout) -> Recording:
    with file.open(MAX_MB) as content, _refusing(file):
        return _from_positions(file, _read_positions(file, content))


def read_npz(file: RawFile, layout: Layout) -> Recording:
    with file.open(MAX_MB) as content, _refusing(file), zipfile.ZipFile(content) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        if "positions" not in members and len(members) != 1:
            raise file.damaged(f"has no array named positions, only {', '.join(list(members)[:10]) or 'none'}")
        with archive.open(members.pop("positions" if "positions" in members else next(iter(members)))) as member:
            recording = _from_positions(file, _read_positions(file, member))
        rows, joints = recording.positions.shape[:2]

        def read(name: str, shape: tuple[int, ...], kinds: str = "biuf") -> Array:
            with archive.open(members[name]) as member:
                stored = _Stored(member)
                fits = stored.shape in (shape, (*shape[:1], math.prod(shape[1:]))) and stored.type.itemsize <= 1024
                if not fits or stored.type.kind not in kinds:
                    found = f"{stored.type} in the shape {stored.shape}"
                    raise file.damaged(f"{name} holds {found}, and should have the shape {shape}")
                return stored.load().reshape(shape)

        shapes = {"confidence": (rows, joints), "pixels": (rows, joints, 2)}
        facts: dict[str, Any] = {}
        for fact, names in OPTIONAL.items():
            if name := next((name for name in names if name in members), None):
                facts[fact] = read(name, shapes.get(fact, (rows,))).astype("<u8" if fact == "bodies" else "<f8")
        if "joints" in members:
            facts["joints"] = read("joints", (joints,), "SU").astype(str).tolist()
        if "fps" in members:
            facts["rate"] = stated_rate(float(read("fps", ())))
        return replace(recording, **facts)


@contextmanager
def _refusing(file: RawFile) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except PosecastError:
        raise
    except Exception as error:  # NumPy's header parser raises errors of many kinds
        raise file.damaged(f"is not a readable NumPy file ({error})") from None


class _Stored:
    """An array whose header has been read, and whose data is next in `content`."""

    def __init__(self, content: Any) -> None:
        read = npy.read_array_header_1_0 if npy.read_magic(content) == (1, 0) else npy.read_array_header_2_0
        self._content, (self.shape, self._is_fortran, self.type) = content, read(content)

    def load(self) -> Array:
        data = np.empty(math.prod(self.shape) * self.type.itemsize, np.uint8)
        if self._content.readinto(data) < len(data):
            raise ValueError("it is cut short")
        return data.view(self.type).reshape(self.shape, order="F" if self._is_fortran else "C")


def _read_positions(file: RawFile, content: IO[bytes]) -> Array:
    stored = _Stored(content)
    if stored.type.kind not in "iuf":
        raise file.damaged(f"holds values of the type {stored.type}, and should hold numbers")
    shape = stored.shape
    if len(shape) == 2 and shape[1] % 3 == 0:
        shape = (shape[0], shape[1] // 3, 3)
    if len(shape) not in (3, 4) or shape[-1] not in (3, 4) or (len(shape) == 4 and min(shape[:2]) > MAX_BODIES):
        raise file.damaged(f"its positions have the shape {shape}, and should have (frames, joints, 3)")
    check_size(file, math.prod(shape[:-2]), shape[-2])
    return stored.load().reshape(shape).astype(np.float64, copy=False)


def _from_positions(file: RawFile, array: Array) -> Recording:
    frames = bodies = None
    if array.ndim == 4:
        array = array.swapaxes(0, 1) if array.shape[0] < array.shape[1] else array
        frames, bodies = np.indices(array.shape[:2]).reshape(2, -1)
        array = array.reshape(len(frames), *array.shape[2:])
    confidence = array[..., 3] if array.shape[-1] == 4 else None
    if confidence is not None and (confidence < 0).any():
        raise file.damaged("its joints have 4 values, and the last is no confidence: save positions, not quaternions")
    return Recording(positions=array[..., :3], confidence=confidence, frames=frames, bodies=bodies)
