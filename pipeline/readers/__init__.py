"""Readers of file formats. To add a format for users' recordings, add a file here and a line to `READERS`."""

from collections.abc import Callable
from pathlib import PurePosixPath

from posecast.pipeline.sources.raw import RawFile

from .arrays import read_npy, read_npz
from .bvh import read_bvh
from .c3d import read_c3d
from .recording import Layout, Recording, check_size
from .tables import read_csv
from .tables.trc import read_trc

__all__ = ["READERS", "Layout", "Recording", "read_recording"]

# If a recording was saved in several formats, the format that comes first in this table is used.
READERS: dict[str, Callable[[RawFile, Layout], Recording]] = {
    ".c3d": read_c3d,
    ".bvh": read_bvh,
    ".trc": read_trc,
    ".npz": read_npz,
    ".npy": read_npy,
    ".csv": read_csv,
    ".tsv": read_csv,
}


def read_recording(file: RawFile, layout: Layout | None = None) -> Recording:
    """Read a file by its suffix. Raises `DamagedInputError` if it is damaged, unclear, empty or over the limits."""
    recording = READERS[PurePosixPath(file.copies[0].member).suffix.lower()](file, layout or Layout())
    if not recording.positions.size:
        raise file.damaged("holds no joints" if len(recording.positions) else "holds no frames")
    check_size(file, *recording.positions.shape[:2])
    return recording
