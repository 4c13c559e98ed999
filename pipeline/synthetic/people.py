"""Synthetic people, as Kinect joints in metres in camera space."""

from dataclasses import dataclass

import numpy as np

from posecast.core.arrays import Array
from posecast.pipeline.datasets import kinect

FLOOR = -0.95
FRAMES, CHOICE_FRAME = 54, 24  # until then, those who will sit and those who will squat move alike

# Forward, up and left of the point between the feet, for the trunk and the left side: standing, seated, squatting.
_POSES = {
    "spine_base": ((0, 0.95, 0), (-0.42, 0.52, 0), (-0.16, 0.30, 0)),
    "spine_mid": ((0, 1.20, 0), (-0.44, 0.77, 0), (-0.04, 0.52, 0)),
    "spine_shoulder": ((0, 1.42, 0), (-0.46, 0.99, 0), (0.08, 0.70, 0)),
    "neck": ((0, 1.50, 0), (-0.46, 1.07, 0), (0.12, 0.77, 0)),
    "head": ((0.02, 1.65, 0), (-0.44, 1.22, 0), (0.18, 0.91, 0)),
    "left_shoulder": ((0, 1.40, 0.19), (-0.46, 0.97, 0.19), (0.08, 0.68, 0.19)),
    "left_elbow": ((0, 1.12, 0.22), (-0.42, 0.70, 0.22), (0.36, 0.68, 0.20)),
    "left_wrist": ((0.04, 0.88, 0.23), (-0.20, 0.62, 0.16), (0.60, 0.72, 0.18)),
    "left_hand": ((0.05, 0.81, 0.23), (-0.13, 0.61, 0.15), (0.67, 0.73, 0.18)),
    "left_hand_tip": ((0.06, 0.74, 0.23), (-0.06, 0.60, 0.14), (0.74, 0.74, 0.18)),
    "left_thumb": ((0.09, 0.81, 0.21), (-0.13, 0.62, 0.11), (0.67, 0.75, 0.14)),
    "left_hip": ((0, 0.92, 0.09), (-0.42, 0.49, 0.09), (-0.16, 0.27, 0.09)),
    "left_knee": ((0.02, 0.50, 0.11), (0.0, 0.50, 0.12), (0.23, 0.42, 0.17)),
    "left_ankle": ((0, 0.08, 0.12),) * 3,
    "left_foot": ((0.13, 0.02, 0.13),) * 3,
}


@dataclass(frozen=True)
class Stance:
    """Where someone stands, which way they face and how tall they are."""

    x: float
    z: float
    yaw: float
    height: float  # relative to `_POSES`

    def to_camera(self, points: Array) -> Array:
        """Convert `points` (..., 3) from the person's forward, up and left axes to camera space."""
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        axes = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
        return self.height * points @ axes + (self.x, FLOOR, self.z)


def random_stance(random: np.random.Generator, height: float) -> Stance:
    return Stance(random.uniform(-0.7, 0.7), random.uniform(2.8, 3.3), random.uniform(0.1, 0.5), height)


def lower_oneself(stance: Stance, sits: bool, random: np.random.Generator, frames: int = FRAMES) -> Array:
    """Return poses (frames, 25, 3) of a person who sits down or squats. Both move alike until `CHOICE_FRAME`."""
    joints = kinect.recorded().joints
    mirror = np.array([(1, 1, -1 if joint.startswith("right") else 1) for joint in joints])
    standing, seated, squatting = np.array([_POSES[j.replace("right", "left")] for j in joints]).swapaxes(0, 1) * mirror
    time = np.arange(frames)[:, None, None]
    dipping = standing + 0.25 * (time / CHOICE_FRAME).clip(0, 1) * ((seated + squatting) / 2 - standing)
    done = ((time - CHOICE_FRAME) / random.uniform(15, 17)).clip(0, 1)
    poses = dipping + done**2 * (3 - 2 * done) * ((seated if sits else squatting) - dipping)
    return stance.to_camera(poses + random.normal(0, 0.002, poses.shape))


def ghost(random: np.random.Generator, frames: int) -> Array:
    """Return the poses of a ghost, which is furniture that a Kinect tracks as a small, still, jittering body."""
    shape = lower_oneself(Stance(-1.9, 4.0, 0, 0.6), False, random, 1)
    return shape + random.normal(0, 0.02, (frames, *shape.shape[1:]))
