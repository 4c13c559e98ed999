"""The Kinect v2 skeleton, and the 22 joints of it that are forecast."""

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.skeleton import Skeleton

from .groups import COARSEST, named_pairs

FPS = 30.0
FRAME_SIZE = (1920, 1080)

# In the order of the files, each with its parent.
_PARENTS = {
    "spine_base": None,
    "spine_mid": "spine_base",
    "neck": "spine_shoulder",
    "head": "neck",
    "left_shoulder": "spine_shoulder",
    "left_elbow": "left_shoulder",
    "left_wrist": "left_elbow",
    "left_hand": "left_wrist",
    "right_shoulder": "spine_shoulder",
    "right_elbow": "right_shoulder",
    "right_wrist": "right_elbow",
    "right_hand": "right_wrist",
    "left_hip": "spine_base",
    "left_knee": "left_hip",
    "left_ankle": "left_knee",
    "left_foot": "left_ankle",
    "right_hip": "spine_base",
    "right_knee": "right_hip",
    "right_ankle": "right_knee",
    "right_foot": "right_ankle",
    "spine_shoulder": "spine_mid",
    "left_hand_tip": "left_hand",
    "left_thumb": "left_hand",
    "right_hand_tip": "right_hand",
    "right_thumb": "right_hand",
}

# The kept joints are those of the first scale, in its order.
_SCALES = [
    {
        "right_thigh": ["right_hip"],
        "right_shank": ["right_knee", "right_ankle", "right_foot"],
        "left_thigh": ["left_hip"],
        "left_shank": ["left_knee", "left_ankle", "left_foot"],
        "torso": ["spine_base", "spine_shoulder"],
        "head": ["neck", "head"],
        "left_shoulder": ["left_shoulder"],
        "left_elbow": ["left_elbow"],
        "left_hand": ["left_wrist", "left_thumb", "left_hand_tip"],
        "right_shoulder": ["right_shoulder"],
        "right_elbow": ["right_elbow"],
        "right_hand": ["right_wrist", "right_thumb", "right_hand_tip"],
    },
    *COARSEST,
]


def recorded() -> Skeleton:
    joints = list(_PARENTS)
    parents = [joints.index(parent) if parent else -1 for parent in _PARENTS.values()]
    return Skeleton(joints=joints, parents=parents, root="spine_base", pairs=named_pairs(joints))


def kept() -> Skeleton:
    return recorded().keep([joint for group in _SCALES[0].values() for joint in group], _SCALES)


def project(positions: Array) -> Array:
    """Camera space in mm to colour-image pixels. Fitted on NTU: at worst 32 px off on other cameras."""
    x, y, z = np.moveaxis(positions / 1000, -1, 0)
    z = np.where(z > 0.1, z, np.nan)
    return np.stack([(1059.5 * x + 38.8) / z + 964.6, -1041.9 * y / z + 563.5], axis=-1)
