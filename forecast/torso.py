"""Shoulders and hips for a VR set, which tracks only the pelvis, the head, the hands and perhaps the feet.

The pretrained weights have always seen a torso. With a guessed one, their error on such sets is about half.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.landmarks import SIDES, landmarks_of
from posecast.motion.skeleton import Skeleton

# Each joint's place above the pelvis and to the left of it, in lengths from the pelvis to the head.
PLACES = {"left_hip": (-0.05, 0.14), "right_hip": (-0.05, -0.14)}
PLACES |= {"left_shoulder": (0.75, 0.27), "right_shoulder": (0.75, -0.27)}
ACROSS = {"wrist": 1.0, "ankle": 0.6}  # the weights under which the swings of arms and legs roughly cancel


def lacks_torso(skeleton: Skeleton) -> bool:
    """Return whether `skeleton` has no shoulder and no hip, and the joints from which they can be guessed."""
    found = landmarks_of(skeleton.joints, skeleton.parents).keys()
    return not found & PLACES.keys() and {"pelvis", "head", "left_wrist", "right_wrist"} <= found


class GuessedTorso:
    """A network for `skeleton`, which adds the joints of `PLACES` for the one that `load` returns."""

    def __init__(self, skeleton: Skeleton, load: Callable[[Skeleton], Any]) -> None:
        at = landmarks_of(skeleton.joints, skeleton.parents)
        self._pelvis, self._head, self._across = at["pelvis"], at["head"], np.zeros(len(skeleton.joints), np.float32)
        for part, weight in ACROSS.items():
            if len(pair := [at[name] for side in SIDES if (name := f"{side}_{part}") in at]) == 2:
                self._across[pair] = weight, -weight
        parents = [*skeleton.parents, *[self._pelvis] * len(PLACES)]
        self._network = load(replace(skeleton, joints=[*skeleton.joints, *PLACES], parents=parents))

    def predict(self, observed: Array) -> Array:
        return self._network.predict(self._with_torso(observed))[:, :, : -len(PLACES)]

    def radius(self, observed: Array, future: Array, coverage: float) -> Array:
        whole = self._with_torso(np.concatenate([observed, future], axis=1), observed.shape[1])
        return self._network.radius(*np.split(whole, [observed.shape[1]], axis=1), coverage)[:, :, : -len(PLACES)]

    def _with_torso(self, poses: Array, observed: int | None = None) -> Array:
        pelvis = poses[:, :, self._pelvis, None]
        spine = poses[:, :, self._head, None] - pelvis
        left = (self._across @ poses[:, :observed]).mean(axis=1)[:, None, None]
        left = np.cross(np.cross(spine, left), spine)  # at a right angle to the spine
        left *= np.linalg.norm(spine, axis=-1, keepdims=True) / (np.linalg.norm(left, axis=-1, keepdims=True) + 1e-9)
        up, aside = np.array(list(PLACES.values()), np.float32).T[..., None]
        return np.concatenate([poses, pelvis + up * spine + aside * left], axis=2)
