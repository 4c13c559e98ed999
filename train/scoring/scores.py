"""Forecast errors, summarised as papers report them: MPJPE by horizon, action and joint."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from posecast.cache import Windows
from posecast.core.arrays import Array

from .protocols import horizons_ms


@dataclass(frozen=True)
class Scores:
    """All errors are in mm. The three kinds are of all joints, of the root, and of the pose relative to the root."""

    windows: Windows
    by_window: Array  # (windows,)
    counts: Array  # (actions,): the number of windows of each action
    by_frame: Array  # (actions, 3 kinds, future), summed over each action's windows
    by_joint: Array  # (actions, joints), summed likewise
    radius: dict[str, float] | None = None  # the radius's target coverage, measured coverage and mean size in mm

    @property
    def mpjpe(self) -> float:
        return float(self._overall(self.by_frame)[0].mean())

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return the errors as `evaluate --json` prints them, overall and for each action."""
        per_action = {
            self.windows.actions[action]: self._figures(
                self.by_frame[action] / count, self.by_joint[action] / count, count
            )
            for action, count in enumerate(self.counts.tolist())
            if count
        }
        overall = self._figures(self._overall(self.by_frame), self._overall(self.by_joint), len(self.by_window))
        return overall | {"per_action": per_action}

    def _overall(self, sums: Array) -> Array:
        """Return the mean over windows, or over actions where that is the dataset's convention, as for h36m."""
        counts = self.counts[self.counts > 0]
        means = (sums[self.counts > 0].T / counts).T
        return np.average(means, axis=0, weights=None if self.windows.scoring.takes else counts)

    def _figures(self, curves: Array, joints: Array, count: int) -> dict[str, Any]:
        horizons = [str(ms) for ms in horizons_ms(curves.shape[1], self.windows.fps)]

        def by_horizon(curve: Array) -> dict[str, float]:
            return dict(zip(horizons, curve.tolist(), strict=True))

        whole, root, pose = ({"mpjpe": float(curve.mean()), "at_ms": by_horizon(curve)} for curve in curves)
        has_root = self.windows.skeleton.root is not None
        return {
            "windows": count,
            **whole,
            "mean_up_to_ms": by_horizon(curves[0].cumsum() / np.arange(1, len(horizons) + 1)),
            "root": root if has_root else None,
            "pose": pose if has_root else None,
            "per_joint": dict(zip(self.windows.skeleton.joints, joints.tolist(), strict=True)),
        }
