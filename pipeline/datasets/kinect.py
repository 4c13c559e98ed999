"""The Kinect v2 skeleton, and the 22 joints of it that are forecast."""

from ...cache import Skeleton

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
        "right_hip": ["right_hip"],
        "right_leg": ["right_knee", "right_ankle", "right_foot"],
        "left_hip": ["left_hip"],
        "left_leg": ["left_knee", "left_ankle", "left_foot"],
        "torso": ["spine_base", "spine_shoulder"],
        "head": ["neck", "head"],
        "left_shoulder": ["left_shoulder"],
        "left_elbow": ["left_elbow"],
        "left_hand": ["left_wrist", "left_thumb", "left_hand_tip"],
        "right_shoulder": ["right_shoulder"],
        "right_elbow": ["right_elbow"],
        "right_hand": ["right_wrist", "right_thumb", "right_hand_tip"],
    },
    {
        "right_leg": ["right_hip", "right_leg"],
        "left_leg": ["left_hip", "left_leg"],
        "trunk": ["torso", "head"],
        "left_upper_arm": ["left_shoulder", "left_elbow"],
        "left_forearm": ["left_elbow", "left_hand"],
        "right_upper_arm": ["right_shoulder", "right_elbow"],
        "right_forearm": ["right_elbow", "right_hand"],
    },
    {
        "right_side": ["right_leg", "trunk"],
        "left_side": ["left_leg", "trunk"],
        "left_arm": ["left_upper_arm", "left_forearm"],
        "right_arm": ["right_upper_arm", "right_forearm"],
    },
]


def recorded() -> Skeleton:
    joints = list(_PARENTS)
    parents = [joints.index(parent) if parent else -1 for parent in _PARENTS.values()]
    return Skeleton(joints=joints, parents=parents, root="spine_base")


def kept() -> Skeleton:
    return recorded().keep([joint for group in _SCALES[0].values() for joint in group], _SCALES)
