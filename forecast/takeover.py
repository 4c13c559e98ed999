"""Noticing that a tracker has gone over to another person.

A depth camera's glitches change single bones by a tenth, and each false alarm costs a whole history. So the bones
alone count only if nearly all of them grow or shrink, or if they have been rigid. Otherwise the body must move too.
"""

import numpy as np

from posecast.core.arrays import Array

from .history import History

MIN_BONE_MM = 80  # noise swamps shorter bones
BONE_CHANGE = 0.04  # in the median bone's length
SIZE_CHANGE = (0.08, 0.15)  # of three in four bones, all the same way; more where the tracker itself resizes bodies
SHIFT_MM = 130  # of three in four joints, beyond where they were heading, with a change of the bones
LONE_SHIFT_MM = 300  # the same with no such change
RIGID_POSES, RIGID_FACTOR = 10, 20  # after this many poses, a change this many times the largest so far stands out


class Takeover:
    """Compares each pose of a stream with those before it."""

    def __init__(self, max_step_mm: float, fps: float) -> None:
        self._max_step_mm, self._fps = max_step_mm, fps
        self._largest_change, self._largest_size_change, self._poses = 0.0, 0.0, 0

    def why(self, history: History, time: float, pose: Array) -> str | None:
        """Return why `pose`, whose lost joints are NaN, is not the person of `history`, or None."""
        body, before, elapsed = history.body, history.poses[-1], time - history.times[-1]
        if history.lost is not None:
            before = np.where(history.lost[:, None], np.nan, before)
        step, patience = pose - before, max(1, elapsed * self._fps / 2)  # slow samples are farther apart
        moves = _squares(step)
        moved = _sorted(moves)
        if not len(moved):
            return None
        jump = moved[len(moved) // 2] if body.root is None or np.isnan(moves[body.root]) else moves[body.root]
        if self._max_step_mm and jump > (self._max_step_mm * patience) ** 2:
            return f"the body jumped by {jump**0.5:.0f} mm"

        shift = 0.0
        if moved[len(moved) // 4] > SHIFT_MM**2 and len(history.poses) > 1:
            expected = (before - history.poses[-2]) * (elapsed / (history.times[-1] - history.times[-2]))
            shift = _sorted(np.minimum(moves, _squares(step - expected)))[len(moved) // 4] ** 0.5 / patience**2
        change, size_change = self._bone_changes(body.bones, before, pose)
        stands_out = self._poses >= RIGID_POSES and change > RIGID_FACTOR * self._largest_change
        resized = size_change > min(max(SIZE_CHANGE[0], 3 * self._largest_size_change), SIZE_CHANGE[1])
        if resized or (change > BONE_CHANGE and (stands_out or shift > SHIFT_MM)):
            return f"the bones changed in length by {change:.0%}"
        if self._max_step_mm and shift > LONE_SHIFT_MM:
            return f"the body jumped by {jump**0.5:.0f} mm"
        self._largest_change, self._poses = max(self._largest_change, change), self._poses + 1
        self._largest_size_change = max(self._largest_size_change, size_change)
        return None

    def _bone_changes(self, bones: Array, before: Array, pose: Array) -> tuple[float, float]:
        """Return the relative change of the median bone, and that which three in four bones have in common."""
        ends = np.array([before, pose]).take(bones.T, axis=1)
        old, new = _squares(ends[:, 0] - ends[:, 1]) + 1
        changes = sorted((np.log(new / old)[np.maximum(old, new) > MIN_BONE_MM**2] / 2).tolist())
        if len(changes) < 4:
            return 0, 0
        quarter = len(changes) // 4
        return sorted(map(abs, changes))[len(changes) // 2], max(changes[quarter], -changes[-1 - quarter])


def _squares(vectors: Array) -> Array:
    return np.vecdot(vectors, vectors)


def _sorted(values: Array) -> list[float]:
    """Return those of `values` that are not NaN, rising. For so few, a list is faster than NumPy's quantiles."""
    return sorted(value for value in values.tolist() if value == value)
