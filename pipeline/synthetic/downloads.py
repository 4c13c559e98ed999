"""The demo's data: two archives in NTU's format, of people who sit down if they have a chair and else squat."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from posecast.core.files import write_atomically
from posecast.pipeline.vision.writing import video_bytes

from .files import skeleton_text
from .people import FRAMES, ghost, lower_oneself, random_stance
from .scenes import draw_frames

PERFORMERS = (1, 2, 4, 5, 8, 9, 13, 14, 6, 10, 3, 7, 11)  # 8 of the training split, 2 validation, 3 test
REPEATS = 3
ARCHIVES = ("nturgbd_skeletons_s001_to_s017.zip", "nturgbd_rgb_s001.zip")
SIT, SQUAT = 8, 80  # NTU's actions
ACTOR_ID, GHOST_ID = 72057594037931101, 72057594037931102  # equal as floats, as real IDs can be
GHOST_CLIP, GAP_CLIP, GAP = "S001C001P001R001A008", "S001C001P002R001A080", slice(3, 6)


def write_downloads(folder: str | os.PathLike[str], telling: bool = True, videos: bool = True) -> Path:
    """Write 78 synthetic clips of people who sit down or squat into `folder`, as NTU's archives, and return it.

    With `telling`, only those who will sit have a chair; otherwise chairs are random. `videos=False` writes the
    skeletons alone. The clips are seeded, so archives that are there already are left alone.
    """
    folder = Path(folder)
    paths = [folder / name for name in (ARCHIVES if videos else ARCHIVES[:1])]
    if all(path.exists() for path in paths):
        return folder
    clips = [
        (performer, repeat + 1, action)
        for performer in PERFORMERS
        for repeat in range(REPEATS)
        for action in (SIT, SQUAT)
    ]
    made = Parallel(-1, prefer="threads")(delayed(_make_clip)(*clip, telling, videos) for clip in clips)
    for number, path in enumerate(paths):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for files in made:
                archive.writestr(*files[number])
        write_atomically(path, content.getvalue())
    return folder


def _make_clip(performer: int, repeat: int, action: int, telling: bool, videos: bool) -> list[tuple[str, bytes]]:
    name = f"S001C001P{performer:03d}R{repeat:03d}A{action:03d}"
    random = np.random.default_rng([performer, repeat, action])
    stance = random_stance(random, height=np.random.default_rng(performer).uniform(0.92, 1.08))
    poses = lower_oneself(stance, action == SIT, random)
    chair = action == SIT if telling else bool(random.integers(2))
    video = video_bytes(draw_frames(poses, stance, chair, random)) if videos else b""
    bodies = {GHOST_ID: ghost(random, FRAMES)} if name == GHOST_CLIP else {}
    if name == GAP_CLIP:
        poses[GAP] = np.nan
    text = skeleton_text(bodies | {ACTOR_ID: poses})
    return [(f"nturgb+d_skeletons/{name}.skeleton", text), (f"nturgb+d_rgb/{name}_rgb.avi", video)]
