"""Noticing that a tracker has switched to another person (an identity switch).

A depth camera's glitches change single bones by a tenth, and each false alarm resets the history. So changed bone
lengths suffice only if most bones grow or shrink together, or were constant so far. Otherwise the body must jump too.
"""

import numpy as np

from posecast.core.arrays import Array

from .bridging import History

MIN_BONE_MM = 80  # noise swamps shorter bones
BONE_CHANGE = 0.04  # the relative change in length of the median bone that suggests a switch
SIZE_CHANGE = (0.08, 0.15)  # bounds on the threshold for 3 in 4 bones scaling together; noisy trackers raise it
SHIFT_MM = 130  # with changed bones, a switch is 3 in 4 joints landing this far from their extrapolated positions
LONE_SHIFT_MM = 300  # replaces SHIFT_MM when the bones have not changed
RIGID_POSES, RIGID_FACTOR = 10, 20  # after this many poses, a change this many times the largest so far stands out


class SwitchDetector:
    """Detects an identity switch by comparing each pose of a stream with the poses before it."""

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
        """Return the relative change of the median bone, and the growth or shrinkage that 3 in 4 bones reach."""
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
    """Return `values` sorted and without NaN. For a few dozen joints, a list is faster than NumPy's quantiles."""
    return sorted(value for value in values.tolist() if value == value)
