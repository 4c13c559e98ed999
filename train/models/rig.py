"""How any human skeleton, up axis and frame rate map onto the 17 landmarks, y up and 30 fps of pretrained weights.

The maps are matrices, so one ONNX graph serves every tracker and takes them as inputs. Nothing here imports torch.
"""

import math
from typing import NamedTuple

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.motion.axes import rotation
from posecast.motion.landmarks import LANDMARKS, SIDES, find_landmarks
from posecast.motion.markers import with_carriers
from posecast.motion.names import find_pairs
from posecast.motion.skeleton import Skeleton
from posecast.motion.timing import same_rate

FPS, OBSERVED, FUTURE = 30, 12, 30  # the frame rate and window of landmark-indexed weights
HISTORY_S = (OBSERVED - 1) / FPS
OTHER_SIDE = Skeleton(
    joints=LANDMARKS, parents=[-1] * len(LANDMARKS), root=None, pairs=find_pairs(LANDMARKS)
).mirror_order

# A body's size is measured along these pairs of landmarks, each with an adult's distance in mm.
_LIMBS = [("shoulder", "elbow", 280), ("elbow", "wrist", 240), ("hip", "knee", 400), ("knee", "ankle", 400)]
SEGMENTS_MM = {
    (f"{side}_{upper}", f"{side}_{lower}"): length
    for side in SIDES
    for upper, lower, length in [*_LIMBS, ("shoulder", "hip", 480)]
} | {("pelvis", "head"): 650, ("left_shoulder", "right_shoulder"): 350}
TORSO = ("shoulder", "hip")
HEADING_PARTS = (*TORSO, "wrist", "ankle")  # the left and right joint of any of these parts give the heading


class Rig[Matrix](NamedTuple):
    """These matrices map a caller's joints, axes and frame rate to the model's, and back, as arrays or tensors."""

    landmarks: Matrix  # (1, landmarks, joints): picks each landmark's joint; the row of an absent one is zero
    anchors: Matrix  # (1, joints, landmarks): picks the landmark that each joint is, or moves with
    upright: Matrix  # (3, 3): row vectors times this have y up
    past: Matrix  # (OBSERVED, observed): resamples the caller's history
    ahead: Matrix  # (future, FUTURE): resamples the forecast displacements


def make_rig(skeleton: Skeleton, fps: float, up: str | None, observed: int, future: int) -> Rig[Array]:
    """Return the rig for a window of these poses, or refuse a skeleton with too few known joints."""
    found = find_landmarks(skeleton)
    if not has_enough_landmarks(skeleton):
        raise PosecastError(
            "the pretrained weights need both shoulders, both legs, or the pelvis, head and hands. "
            f"Among {', '.join(skeleton.joints)} they recognise only: {', '.join(found.values()) or 'none'}. "
            "Give the joints their usual names, such as left_shoulder and right_knee"
        )
    if up is None:
        raise PosecastError('the pretrained weights need to know which axis points up: state it, as in up = "y"')
    landmarks = np.zeros((len(LANDMARKS), len(skeleton.joints)))
    for landmark, joint in found.items():
        landmarks[LANDMARKS.index(landmark), skeleton.index(joint)] = 1
    nearest = _nearest_in_tree(with_carriers(skeleton), [skeleton.index(joint) for joint in found.values()])
    rate = FPS if same_rate(fps, FPS) else fps
    history = np.maximum(observed - 1 + np.arange(1 - OBSERVED, 1) * rate / FPS, 0)  # pad with the first pose
    horizons = np.arange(1, future + 1) * FPS / rate
    if horizons[-1] > FUTURE:  # the later two thirds of the forecast stretch to fit, which fine-tuning makes up for
        horizons = np.interp(horizons, [0, FUTURE / 3, horizons[-1]], [0, FUTURE / 3, FUTURE])
    matrices = (
        landmarks[None],
        landmarks.T[None, nearest],
        rotation(up, "y").T,
        _linear_weights(history, observed),
        _linear_weights(horizons, FUTURE + 1)[:, 1:],
    )
    return Rig(*(np.ascontiguousarray(matrix, np.float32) for matrix in matrices))


def has_enough_landmarks(skeleton: Skeleton) -> bool:
    """Return whether the body's size and heading can be told from the joints that are recognised."""
    found = find_landmarks(skeleton).keys()
    has_heading = any({f"left_{part}", f"right_{part}"} <= found for part in HEADING_PARTS)
    has_centre = any(name.endswith((*TORSO, "pelvis", "head")) for name in found)
    return has_heading and has_centre and any(set(pair) <= found for pair in SEGMENTS_MM)


def window_at(fps: float) -> tuple[int, int]:
    """Return the observed and future frames at `fps` that span the model's history and its one-second forecast."""
    return (
        (OBSERVED, FUTURE) if same_rate(fps, FPS) else (math.ceil(HISTORY_S * fps) + 1, max(math.floor(fps + 0.05), 1))
    )


def _nearest_in_tree(skeleton: Skeleton, targets: list[int]) -> list[int]:
    """Return each joint's nearest target along the bones. Ancestors win ties. Unconnected joints get targets[0]."""
    nearest, bones = {joint: joint for joint in targets}, skeleton.bones.tolist()
    while True:
        reached = {parent: nearest[child] for child, parent in bones if child in nearest}
        reached |= {child: nearest[parent] for child, parent in bones if parent in nearest}
        if reached.keys() <= nearest.keys():
            return [nearest.get(joint, targets[0]) for joint in range(len(skeleton.joints))]
        nearest = reached | nearest


def _linear_weights(times: Array, frames: int) -> Array:
    """Return the (times, frames) weights that interpolate between frames."""
    before = np.minimum(times.astype(int), frames - 2).clip(0)
    share = (times - before)[:, None]
    return (1 - share) * np.eye(frames)[before] + share * np.eye(frames)[np.minimum(before + 1, frames - 1)]
