"""Human3.6M in exponential-map text files, through forward kinematics to positions."""

import re
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import PurePosixPath

import numpy as np

from posecast.cache.manifest import Scoring, Traits
from posecast.core.arrays import Array, Arrays
from posecast.motion.names import find_pairs
from posecast.motion.skeleton import Skeleton
from posecast.pipeline.readers.numbers import read_numbers, read_text
from posecast.pipeline.sources.raw import RawFile

from .dataset import Dataset, Placement, lacking
from .groups import COARSEST

MAX_MB = 64  # real files: 7 MB
COLUMNS = 99  # the root's translation, then an axis-angle vector for each joint
FILE_FPS, FRAME_STEP = 50, 2
SPLITS = {"S1": "train", "S6": "train", "S7": "train", "S8": "train", "S9": "train", "S11": "val", "S5": "test"}
# fmt: off
ACTIONS = (
    "walking", "eating", "smoking", "discussion", "directions", "greeting", "phoning", "posing", "purchases",
    "sitting", "sittingdown", "takingphoto", "waiting", "walkingdog", "walkingtogether",
)
# fmt: on

# In the order of the files, each with its parent and its offset from it in mm.
BONES = {
    "hips": (None, (0, 0, 0)),
    "right_hip": ("hips", (-132.948591, 0, 0)),
    "right_knee": ("right_hip", (0, -442.894612, 0)),
    "right_ankle": ("right_knee", (0, -454.206447, 0)),
    "right_foot": ("right_ankle", (0, 0, 162.767078)),
    "right_toe": ("right_foot", (0, 0, 74.999437)),
    "left_hip": ("hips", (132.948826, 0, 0)),
    "left_knee": ("left_hip", (0, -442.894413, 0)),
    "left_ankle": ("left_knee", (0, -454.20659, 0)),
    "left_foot": ("left_ankle", (0, 0, 162.767426)),
    "left_toe": ("left_foot", (0, 0, 74.999948)),
    "spine_base": ("hips", (0, 0.1, 0)),
    "spine": ("spine_base", (0, 233.383263, 0)),
    "neck": ("spine", (0, 257.077681, 0)),
    "head": ("neck", (0, 121.134938, 0)),
    "head_top": ("head", (0, 115.002227, 0)),
    "left_collar": ("spine", (0, 257.077681, 0)),
    "left_shoulder": ("left_collar", (0, 151.034226, 0)),
    "left_elbow": ("left_shoulder", (0, 278.882773, 0)),
    "left_wrist": ("left_elbow", (0, 251.733451, 0)),
    "left_thumb_base": ("left_wrist", (0, 0, 0)),
    "left_thumb": ("left_thumb_base", (0, 0, 99.999627)),
    "left_hand": ("left_wrist", (0, 100.000188, 0)),
    "left_hand_end": ("left_hand", (0, 0, 0)),
    "right_collar": ("spine", (0, 257.077681, 0)),
    "right_shoulder": ("right_collar", (0, 151.031437, 0)),
    "right_elbow": ("right_shoulder", (0, 278.892924, 0)),
    "right_wrist": ("right_elbow", (0, 251.72868, 0)),
    "right_thumb_base": ("right_wrist", (0, 0, 0)),
    "right_thumb": ("right_thumb_base", (0, 0, 99.999888)),
    "right_hand": ("right_wrist", (0, 137.499922, 0)),
    "right_hand_end": ("right_hand", (0, 0, 0)),
}

# The kept joints are those of these groups, in their order.
_GROUPS = {
    "right_thigh": ["right_knee"],
    "right_shank": ["right_ankle", "right_foot", "right_toe"],
    "left_thigh": ["left_knee"],
    "left_shank": ["left_ankle", "left_foot", "left_toe"],
    "torso": ["spine", "neck"],
    "head": ["head", "head_top"],
    "left_shoulder": ["left_shoulder"],
    "left_elbow": ["left_elbow"],
    "left_hand": ["left_wrist", "left_thumb", "left_hand"],
    "right_shoulder": ["right_shoulder"],
    "right_elbow": ["right_elbow"],
    "right_hand": ["right_wrist", "right_thumb", "right_hand"],
}

# The literature scores all 32 joints: four never move, and six coincide with one of the joints weighted here.
SCORING = Scoring(
    joints=32, weights={"neck": 3, "left_wrist": 2, "left_hand": 2, "right_wrist": 2, "right_hand": 2}, takes=2
)

_FILE = re.compile(rf"({'|'.join(SPLITS)})/({'|'.join(ACTIONS)})_([12])\.txt", re.IGNORECASE | re.ASCII)


def dataset() -> Dataset:
    joints = list(BONES)
    parents = [joints.index(parent) if parent else -1 for parent, _ in BONES.values()]
    recorded = Skeleton(joints=joints, parents=parents, root=None, pairs=find_pairs(joints))
    return Dataset(
        looks_for="files named like S5/walking_1.txt, in folders and archives",
        identify=identify,
        place=place,
        read=read,
        suffixes=(".txt",),
        label=lambda clip, frames: {"action": np.full(frames, ACTIONS.index(clip.name.split("_")[1]))},
        zero_is_missing=False,
        recorded=recorded,
        kept=recorded.keep([joint for group in _GROUPS.values() for joint in group], [_GROUPS, *COARSEST]),
        fps=FILE_FPS / FRAME_STEP,
        up="y",
        actions=ACTIONS,
        skipped_stages=("select", "filter", "crop", "features"),
        scoring=SCORING,
        defaults={"observed": 10, "future": 25},
        traits=Traits(published_recipes=True),
        lacks=lacks,
    )


def identify(path: PurePosixPath, head: Callable[[], bytes]) -> tuple[str, str] | None:
    match = _FILE.fullmatch(f"{path.parent.name}/{path.name}")
    return (f"{match[1].upper()}_{match[2].lower()}_{match[3]}", "skeleton") if match else None


def place(clip: str) -> Placement:
    subject, action, _ = clip.split("_")
    return Placement(f"{subject}_{action}", SPLITS[subject], subject)


def lacks(clips: Sequence[str]) -> list[str]:
    subjects = {clip.split("_")[0] for clip in clips}
    takes = (f"{s}_{action}_{take}" for s in SPLITS if s in subjects for action in ACTIONS for take in "12")
    return lacking("subjects", SPLITS, subjects) + lacking("takes", takes, clips)


def read(file: RawFile) -> tuple[int, Arrays]:
    rows = read_numbers(file, read_text(file, MAX_MB), count(1), COLUMNS, between=",")
    if len(bad := np.flatnonzero(~(np.abs(rows) < 1e6).all(axis=1))):
        raise file.damaged("holds a number that is no angle", int(bad[0]) + 1)
    positions = forward_kinematics(rows[::FRAME_STEP, 3:].reshape(-1, len(BONES), 3))
    frames = len(positions)
    return frames, {"frame": np.arange(frames), "body": np.zeros(frames), "positions": positions}


def forward_kinematics(angles: Array) -> Array:
    """Turn axis-angle vectors (frames, 32, 3) into positions in mm. The root neither moves nor turns.

    Vectors are rows: a joint lies at its parent plus its offset times the parent's orientation.
    """
    turns = _rotations(angles.swapaxes(0, 1))
    positions, orientations = {}, {}
    for (joint, (parent, offset)), turn in zip(BONES.items(), turns, strict=True):
        if parent is None:
            positions[joint], orientations[joint] = np.zeros((len(angles), 3)), np.eye(3)
        else:
            positions[joint] = positions[parent] + np.array(offset) @ orientations[parent]
            orientations[joint] = turn @ orientations[parent]
    return np.stack(list(positions.values()), axis=1)


def _rotations(vectors: Array) -> Array:
    """Turn (..., 3) into (..., 3, 3) by Rodrigues' formula. SciPy's would round stored positions differently."""
    angle = np.linalg.norm(vectors, axis=-1, keepdims=True)
    x, y, z = np.moveaxis(vectors / np.where(angle > 0, angle, 1), -1, 0)
    zero = np.zeros_like(x)
    cross = np.stack([zero, -z, y, z, zero, -x, -y, x, zero], axis=-1).reshape(*x.shape, 3, 3)
    return np.eye(3) + np.sin(angle)[..., None] * cross + (1 - np.cos(angle))[..., None] * (cross @ cross)
