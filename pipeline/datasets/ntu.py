"""NTU RGB+D 120: names, splits and the `.skeleton` text format."""

import re
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import PurePosixPath

import numpy as np

from posecast.cache.manifest import Traits
from posecast.core.arrays import Array, Arrays
from posecast.pipeline.readers.numbers import quote, read_numbers, read_text
from posecast.pipeline.sources.raw import RawFile

from . import kinect
from .dataset import VIDEO_SUFFIX, Dataset, Placement, lacking, table

MAX_MB, MAX_FRAMES, MAX_BODIES = 32, 10_000, 100  # real files: 3 MB, 300 frames, 4 bodies
JOINTS, FIELDS = 25, 12
XYZ_AND_COLOUR = (0, 1, 2, 5, 6)
MIN_FILES_FOR_COMPILED = 1000  # files for one worker; a smaller job is over before numba has paid for itself

# fmt: off
TRAIN_PERFORMERS = (
    1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38, 45, 46, 47, 49, 50, 52, 53,
    54, 55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83, 84, 85, 86, 89, 91, 92, 93, 94, 95, 97, 98, 100, 103,
)
# fmt: on
# The official protocols have no validation set, so a part of their training side is held out.
VAL_PERFORMERS, VAL_SETUPS = TRAIN_PERFORMERS[4::8], (8, 16, 24)

_FILE = re.compile(rf"(S\d\d\dC\d\d\dP\d\d\dR\d\d\dA\d\d\d)(\.skeleton|_rgb{VIDEO_SUFFIX})", re.IGNORECASE | re.ASCII)


def dataset() -> Dataset:
    return Dataset(
        looks_for="files named like S001C001P001R001A001.skeleton, in folders and archives",
        identify=identify,
        place=place,
        split_schemes={"cross-subject": cross_subject, "cross-setup": cross_setup},
        read=read,
        suffixes=(".skeleton",),
        label=lambda clip, frames: {"action": np.full(frames, int(clip.name[-3:]) - 1)},
        recorded=kinect.recorded(),
        kept=kinect.kept(),
        head="head",
        foot="left_foot",
        fps=kinect.FPS,
        up="y",
        actions=table("ntu_actions.txt"),
        frame_size=kinect.FRAME_SIZE,
        has_pixels=True,
        project=kinect.project,
        traits=Traits(camera_views=r"C\d{3}", gpu_batch=2048),
        lacks=lacks,
    )


def identify(path: PurePosixPath, head: Callable[[], bytes]) -> tuple[str, str] | None:
    match = _FILE.fullmatch(path.name)
    if not match or not 1 <= int(match[1][-3:]) <= 120:
        return None
    return match[1].upper(), "skeleton" if match[2].lower() == ".skeleton" else "video"


def place(clip: str) -> Placement:
    """Return a clip's shard, split and subject. A shard is one performer in one setup, so it needs one video zip."""
    performer = int(clip[9:12])
    if performer in TRAIN_PERFORMERS:
        split = "train"
    else:  # the others alternate in ascending order
        split = "test" if (performer - bisect(TRAIN_PERFORMERS, performer)) % 2 else "val"
    return Placement(None if clip in _excluded() else clip[:4] + clip[8:12], split, clip[8:12])


def cross_subject(clip: str) -> str:
    performer = int(clip[9:12])
    return "val" if performer in VAL_PERFORMERS else "train" if performer in TRAIN_PERFORMERS else "test"


def cross_setup(clip: str) -> str:
    """Return a clip's split in the official cross-setup protocol, which trains on the even setups."""
    setup = int(clip[1:4])
    return "val" if setup in VAL_SETUPS else "test" if setup % 2 else "train"


def lacks(clips: Sequence[str]) -> list[str]:
    setups = {clip[:4] for clip in clips}
    views = (f"{setup}C00{camera}" for setup in sorted(setups) for camera in "123")
    all_setups = (f"S{number:03d}" for number in range(1, 33))
    return lacking("setups", all_setups, setups) + lacking("views", views, (clip[:8] for clip in clips))


def read(file: RawFile) -> tuple[int, Arrays]:
    frames, frame, body, numbers = parse_text(file, read_text(file, MAX_MB))
    return frames, {"frame": frame, "body": body, "positions": numbers[..., :3] * 1000, "pixels": numbers[..., 3:]}


def parse_text(file: RawFile, text: bytes) -> tuple[int, Array, Array, Array]:
    """Return the frame count, and for each body in each frame its frame number, its ID and (25, 5) numbers."""
    if file.among >= MIN_FILES_FOR_COMPILED:
        from posecast.pipeline.readers import ntu_compiled

        if parsed := ntu_compiled.parse_text(text, MAX_FRAMES, MAX_BODIES):
            return parsed
    return parse_carefully(file, text)


def parse_carefully(file: RawFile, text: bytes) -> tuple[int, Array, Array, Array]:
    """Parse as `parse_text` does, accepting loose spacing and naming the line of any damage."""
    text += b"\n"
    starts = np.concatenate([[0], np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1]).data
    lines = len(starts) - 1

    def header(line: int, what: str, high: int, low: int = 0, fields: int = 1) -> int:
        if line >= lines:
            raise file.damaged(f"the file ends where {what} should be", lines)
        row = text[starts[line] : starts[line + 1]]
        words = row.split(None, fields)
        if len(words) != fields or not words[0].isdigit() or len(words[0]) > 20:
            raise file.damaged(f"expected {what}, found {quote(row)}", line + 1)
        value = int(words[0])
        if not low <= value <= high:
            raise file.damaged(f"{what} is {value}, outside the limits of {low} to {high}", line + 1)
        return value

    frames = header(0, "the frame count", MAX_FRAMES)
    frame, body, first_lines = [], [], []
    line = 1
    for number in range(frames):
        bodies = header(line, "the body count", MAX_BODIES)
        line += 1
        for _ in range(bodies):
            frame.append(number)
            body.append(header(line, "a body ID and 9 more fields", 2**64 - 1, fields=10))
            header(line + 1, "the joint count", JOINTS, JOINTS)
            first_lines.append(line + 2)
            line += 2 + JOINTS
    if line > lines:
        raise file.damaged("the file ends in the middle of its last frame", lines)
    if line < lines:
        raise file.damaged(f"the file goes on after its {frames} frames", line + 1)
    view = memoryview(text)
    rows = b"".join([view[starts[first] : starts[first + JOINTS]] for first in first_lines])
    row_lines = (first + 1 + joint for first in first_lines for joint in range(JOINTS))
    numbers = read_numbers(file, rows, row_lines, FIELDS, XYZ_AND_COLOUR)
    return frames, np.array(frame, np.int32), np.array(body, np.uint64), numbers.reshape(-1, JOINTS, 5)


@cache
def _excluded() -> frozenset[str]:
    return frozenset(table("ntu_excluded.txt"))
