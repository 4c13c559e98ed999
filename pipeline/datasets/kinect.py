"""The Kinect v2 skeleton, and the 22 joints of it that are forecast."""

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.known import build_skeleton
from posecast.motion.skeleton import Skeleton

from .groups import COARSEST

FPS = 30.0
FRAME_SIZE = (1920, 1080)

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
    return build_skeleton("kinect")


def kept() -> Skeleton:
    return recorded().keep([joint for group in _SCALES[0].values() for joint in group], _SCALES)


def project(positions: Array) -> Array:
    """Map camera space in mm to colour-image pixels. The camera is fitted on NTU, and is up to 32 px off."""
    x, y, z = np.moveaxis(positions / 1000, -1, 0)
    z = np.where(z > 0.1, z, np.nan)
    return np.stack([(1059.5 * x + 38.8) / z + 964.6, -1041.9 * y / z + 563.5], axis=-1)
