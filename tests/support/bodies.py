"""An adult's pose in the Kinect's joints, in mm, with y up."""

import numpy as np
from made import JOINTS

HALF = {"shoulder": (180, 1400), "elbow": (250, 1120), "wrist": (260, 870), "hand": (260, 800), "hand_tip": (260, 720)}
HALF |= {"thumb": (220, 790), "hip": (90, 900), "knee": (100, 490), "ankle": (100, 80), "foot": (130, 0)}
PLACES = {
    "spine_base": (0, 930),
    "spine_mid": (0, 1200),
    "spine_shoulder": (0, 1420),
    "neck": (0, 1500),
    "head": (0, 1620),
}
PLACES |= {
    f"{side}_{part}": (sign * x, y) for side, sign in [("left", 1), ("right", -1)] for part, (x, y) in HALF.items()
}
STANDING = np.array([(*PLACES[joint], 3000) for joint in JOINTS], float)


def striding(times):
    """The poses of someone who walks along z at 1.2 m/s, swinging arms and legs."""
    poses = STANDING + np.multiply.outer(times, [0, 0, 1200])[:, None]
    for joint, name in enumerate(JOINTS):
        side, _, part = name.partition("_")
        if part in HALF:
            is_leg = part in ("hip", "knee", "ankle", "foot")
            length = HALF["hip" if is_leg else "shoulder"][1] - HALF[part][1]
            angle = 0.35 * np.sin(2 * np.pi * times) * (1 if is_leg == (side == "left") else -1)
            poses[:, joint, 1] += length * (1 - np.cos(angle))
            poses[:, joint, 2] += length * np.sin(angle) + {"foot": 120, "knee": 30}.get(part, 0)
    return poses
