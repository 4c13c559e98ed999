"""One person's recent poses, with lost joints bridged from the past alone."""

from bisect import bisect_right

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.timing import JITTER_S, cubic_weights, interpolation_weights

from .poses import Body

MAX_BRIDGE_S = 0.3  # the longest loss of a joint that is bridged
MAX_STAMP_ERROR_S = 0.02  # time stamps this close to an even clock are replaced by it if the motion is then smoother
SMOOTH = 0.4  # the roughness below which a cubic follows the motion, and not the tracker's noise


class History:
    """Poses in mm at rising times, which give a window of `frames` poses at `fps` that ends with the newest.

    Every stored joint has a position. A lost one moves with its parent, and is interpolated once it is back.
    """

    def __init__(self, body: Body, frames: int, fps: float) -> None:
        self.body, self._offsets = body, np.arange(1 - frames, 1) / fps
        self.span = (frames - 1) / fps
        self.times: list[float] = []
        self.poses: list[Array] = []
        self.lost: Array | None = None  # the joints that the newest pose lacks, if any
        self._last_seen = np.full(len(body.joints), -np.inf)  # when each lost joint was last tracked

    def add(self, time: float, pose: Array, lost: Array | None) -> None:
        """Append `pose`, and fill in its joints in the mask `lost` in place. At least one joint must be tracked."""
        if self.lost is not None or lost is not None:
            self._bridge(time, pose, np.zeros(len(pose), bool) if lost is None else lost)
        self.times.append(time)
        self.poses.append(pose)
        self.lost = lost
        while len(self.times) > 3 and self.times[2] <= time - max(self.span, MAX_BRIDGE_S):
            del self.times[0], self.poses[0]

    @property
    def absent(self) -> Array | None:
        """The joints that have been lost for too long to bridge, or None."""
        if self.lost is None:
            return None
        absent = self.lost & (self._last_seen < self.times[-1] - MAX_BRIDGE_S - 1e-6)
        return absent if absent.any() else None

    @property
    def unseen(self) -> Array:
        """The mask of the joints that have not been tracked in any pose so far."""
        return np.isinf(self._last_seen) & (False if self.lost is None else self.lost)

    def window(self) -> Array | None:
        """Return the poses (frames, joints, 3), or None if they do not reach back far enough yet."""
        count, wanted = len(self._offsets), self._offsets + self.times[-1]
        # Samples at the window's own rate are taken as they are, as in the shards.
        if len(self.times) >= count and np.abs(wanted - self.times[-count:]).max() <= 2 * JITTER_S:
            return np.array(self.poses[-count:])
        if self.times[0] > wanted[0] + 1e-6:
            return None
        first = max(bisect_right(self.times, wanted[0]) - 2, 0)
        poses = np.array(self.poses[first:]).reshape(len(self.poses) - first, -1)
        return (_weights(np.array(self.times[first:]) - self.times[-1], poses, self._offsets) @ poses).reshape(
            count, -1, 3
        )

    def _bridge(self, time: float, pose: Array, lost: Array) -> None:
        was_lost = np.zeros_like(lost) if self.lost is None else self.lost
        if not self.poses:
            for joint in lost.nonzero()[0].tolist():
                pose[joint] = self._carrier(pose, joint, ~lost)
            return
        self._last_seen[~was_lost] = self.times[-1]
        if lost.any():
            self._extrapolate(time, pose, lost, ~lost & ~was_lost if (~lost & ~was_lost).any() else ~lost)
        for joint in (was_lost & ~lost).nonzero()[0].tolist():
            self._fill_in(time, pose, joint, ~was_lost)

    def _extrapolate(self, time: float, pose: Array, lost: Array, tracked: Array) -> None:
        """Move each lost joint with its parent, plus its own last velocity, damped as the tracked joints' was."""
        before = self.poses[-1]
        step, own = pose - before, None
        if len(self.poses) > 1:
            earlier = (before - self.poses[-2]) * ((time - self.times[-1]) / (self.times[-1] - self.times[-2]))
            old, new = earlier[tracked].ravel(), step[tracked].ravel()
            own = earlier * min(max(float(old @ new) / (float(old @ old) + 1e-9), 0), 1)
        for joint in lost.nonzero()[0].tolist():
            pose[joint] = before[joint] + self._carrier(step, joint, tracked)
            if own is not None and time - self._last_seen[joint] <= MAX_BRIDGE_S / 2:
                pose[joint] += own[joint] - self._carrier(own, joint, tracked)

    def _fill_in(self, time: float, pose: Array, joint: int, tracked: Array) -> None:
        """Replace the guesses for a joint that is back, by interpolation or, after a long loss, by its new offset."""
        seen = bisect_right(self.times, self._last_seen[joint]) - 1
        if seen >= 0 and time - self.times[seen] <= 2 * MAX_BRIDGE_S:
            start = self.poses[seen][joint]
            velocity = (pose[joint] - start) / (time - self.times[seen])
            for then, earlier in zip(self.times[seen + 1 :], self.poses[seen + 1 :], strict=True):
                earlier[joint] = start + velocity * (then - self.times[seen])
        else:
            offset = pose[joint] - self._carrier(pose, joint, tracked)
            for earlier in self.poses:
                earlier[joint] = self._carrier(earlier, joint, tracked) + offset

    def _carrier(self, values: Array, joint: int, tracked: Array) -> Array:
        """Return the row of `values` of the joint's nearest tracked ancestor, or else the mean of all tracked ones."""
        ancestor = self.body.nearest_ancestor(joint, tracked)
        return values[ancestor] if ancestor >= 0 else values[tracked].mean(axis=0)


def _weights(times: Array, poses: Array, at: Array) -> Array:
    """Return the weights that interpolate flattened `poses` at `times`, which end at 0, to `at`.

    Uneven time stamps may be real, or only arrival jitter. Of the stamps and an even clock, the smoother fit is used.
    """
    if len(times) < 4:
        return interpolation_weights(times, at)
    moves, ticks = np.diff(poses, axis=0), np.arange(1 - len(times), 1)
    middle = ticks - ticks.mean()
    even = ticks * (middle @ times / (middle @ middle))
    roughness = _roughness(moves, times)
    if np.abs(even - times).max() < MAX_STAMP_ERROR_S and (on_even := _roughness(moves, even)) < roughness:
        times, roughness = even, on_even
    return (cubic_weights if roughness < SMOOTH else interpolation_weights)(times, at)


def _roughness(moves: Array, times: Array) -> float:
    """Return the squared change in velocity over the squared velocity: 0 for steady motion, and 3 for white noise."""
    velocities = moves / np.diff(times)[:, None]
    changes = np.diff(velocities, axis=0)
    return float(np.vdot(changes, changes) / (np.vdot(velocities, velocities) + 1e-9))
