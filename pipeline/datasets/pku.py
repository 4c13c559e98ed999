"""PKU-MMD, Phase 1 (0002-L) and Phase 2 (A01N01-L): names, splits, skeleton rows and labels."""

import codecs
import re
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import PurePosixPath

import numpy as np

from posecast.cache.manifest import Traits
from posecast.core.arrays import Arrays
from posecast.pipeline.readers.numbers import quote, read_numbers, read_text
from posecast.pipeline.sources.raw import RawFile
from posecast.pipeline.stages.stage import Clip

from . import kinect
from .dataset import VIDEO_SUFFIX, Dataset, Placement, lacking, table

MAX_MB, MAX_LABEL_MB = 128, 1  # real files: 12 MB, and 1 kB
SLOTS, JOINTS, CLASSES = 2, 25, 51
SUBJECT_SPLITS = {2: "test", 3: "test", 7: "test", 4: "val", 9: "val", 12: "val"}
VAL_TAKES, TEST_TAKES = range(247, 291), range(291, 335)

_FILE = re.compile(rf"((?:\d{{4}}|A\d\dN\d\d)-[LMR])(?:(\.txt)|(?:_color)?{VIDEO_SUFFIX})", re.IGNORECASE | re.ASCII)
_LABEL = re.compile(rb"\s*" + rb"\s*[,;\s]\s*".join([rb"(-?\d{1,9})"] * 4) + rb"\s*")


def dataset() -> Dataset:
    return Dataset(
        looks_for="skeleton files named like A01N01-L.txt or 0002-L.txt, in folders and archives",
        identify=identify,
        place=place,
        read=read,
        suffixes=(".txt",),
        label=label,
        roles=("skeleton", "labels"),
        tally=("label rows used", "label rows left out"),
        recorded=kinect.recorded(),
        kept=kinect.kept(),
        head="head",
        foot="left_foot",
        fps=kinect.FPS,
        up="y",
        actions=["background", *table("pku_actions.txt")],
        background=0,
        frame_size=kinect.FRAME_SIZE,
        project=kinect.project,
        spare_frames=lambda frames: min(frames // 300, 5),
        defaults={"crop_source": "detector"},
        notes=notes,
        traits=Traits(camera_views=r"-[LMR]$"),
        lacks=lacks,
    )


def identify(path: PurePosixPath, head: Callable[[], bytes]) -> tuple[str, str] | None:
    """Return a file's clip and role. Skeleton and label files share names, so the first line or the folder decides."""
    match = _FILE.fullmatch(path.name)
    if not match:
        return None
    if not match[2]:
        return match[1].upper(), "video"
    first_line = head().removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[0]
    is_labels = _LABEL.fullmatch(first_line) or (
        len(first_line.split()) < 10 and "label" in "/".join(path.parts[-3:]).lower()
    )
    return match[1].upper(), "labels" if is_labels else "skeleton"


def place(clip: str) -> Placement:
    """Return a clip's shard, split and subject. A shard holds the three camera views of one take."""
    take = clip[:-2]
    if take.startswith("A"):
        return Placement(take, SUBJECT_SPLITS.get(int(take[-2:]), "train"), take[-3:])
    return Placement(take, "test" if int(take) in TEST_TAKES else "val" if int(take) in VAL_TAKES else "train", take)


def read(file: RawFile) -> tuple[int, Arrays]:
    """Return a skeleton file's frame count and bodies. Each line has two body slots, and an all-zero slot is empty."""
    text = read_text(file, MAX_MB).replace(b"\r", b"").replace(b"\n ", b"\n").replace(b" \n", b"\n")
    slots = read_numbers(file, text.lstrip(b" "), count(1), SLOTS * JOINTS * 3).reshape(-1, SLOTS, JOINTS, 3)
    frame, slot = np.nonzero(slots.any(axis=(2, 3)))
    return len(slots), {"frame": frame, "body": slot, "positions": slots[frame, slot] * 1000}


def label(clip: Clip, frames: int) -> Arrays:
    """Return each frame's class, 0 for none. Where labels overlap, the later start wins."""
    segments = _segments(clip.files["labels"]) if "labels" in clip.files else []
    used = sorted((start, end, kind) for start, end, kind in segments if 0 <= start < min(end, frames))
    action = np.zeros(frames)
    for start, end, kind in used:
        action[start:end] = kind
    return {"action": action, "tally": np.array([[len(used), len(segments) - len(used)]])}


def _segments(file: RawFile) -> list[tuple[int, int, int]]:
    segments = []
    for number, line in enumerate(read_text(file, MAX_LABEL_MB).splitlines(), 1):
        if line.strip(b",; \t"):
            match = _LABEL.fullmatch(line)
            if not match or not 1 <= int(match[1]) <= CLASSES:
                raise file.damaged(f"expected class (1 to {CLASSES}),start,end,confidence, found {quote(line)}", number)
            segments.append((int(match[2]), int(match[3]), int(match[1])))
    return segments


def notes(clips: Sequence[str]) -> list[str]:
    phases = {2 if clip.startswith("A") else 1 for clip in clips}
    lines = ["Phase 1's validation takes (0247 to 0290) are not known to be subject-disjoint."] if 1 in phases else []
    return lines + (["Phases 1 and 2 are mixed; give each a --name to keep them apart."] if len(phases) > 1 else [])


def lacks(clips: Sequence[str]) -> list[str]:
    takes = sorted({clip[:-2] for clip in clips})
    lines = lacking("views", (f"{take}-{view}" for take in takes for view in "LMR"), clips)
    if subjects := [take[-3:] for take in takes if take.startswith("A")]:
        lines += lacking("subjects", (f"N{number:02d}" for number in range(1, 14)), subjects)
    if 0 < (phase_1 := sum(not clip.startswith("A") for clip in clips)) < 1076:
        lines.append(f"{1076 - phase_1} of Phase 1's 1,076 sequences")
    return lines
