"""How far a joint may end up from its forecast, for any model. It needs only NumPy.

Errors grow with how far the forecast moves a joint and with how fast it has been moving. A regression on the
validation windows says by how much, and the quantiles of its residuals give each joint's and horizon's radius.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import SettingsError

COVERAGES = (0.5, 0.8, 0.9, 0.95, 0.99)
COVERAGE = 0.9  # the default, and the one that is scored
RECENT_FRAMES = 10
FLOOR_MM = 0.01  # keeps the logarithm of an error finite, and the radius above zero
RIDGE = 1e-3  # a regressor that never varies gets no weight


class Radius(NamedTuple):
    slopes: Array  # (future, regressors)
    levels: Array  # (coverages, future, joints)

    @classmethod
    def fit(cls, batches: Iterable[tuple[Array, Array, Array]]) -> Self:
        """Fit a radius to batches of (observed poses, forecast, true future). Only distances are held in memory."""
        parts = [(*_distances(observed, forecast), _norm(forecast - truth)) for observed, forecast, truth in batches]
        travel, path, errors = (np.concatenate(part) for part in zip(*parts, strict=True))
        slopes, levels = [], []
        for frame in range(errors.shape[1]):
            regressors = np.stack(np.broadcast_arrays(*_regressors(travel[:, frame], path[:, 0])), axis=-1)
            target = np.log(errors[:, frame] + FLOOR_MM)
            x = (regressors - regressors.mean(axis=0)).reshape(target.size, -1).astype(np.float64)
            y = (target - target.mean(axis=0)).ravel()
            slopes.append(np.linalg.solve(x.T @ x / len(x) + RIDGE * np.eye(x.shape[1]), x.T @ y / len(x)))
            residuals = np.sort(target - regressors @ slopes[-1], axis=0)
            levels.append(residuals[[int(share * len(residuals)) for share in COVERAGES]])
        return cls(np.stack(slopes).astype(np.float32), np.stack(levels, axis=1).astype(np.float32))

    def __call__(self, observed: Array, forecast: Array, coverage: float = COVERAGE) -> Array:
        """Return radii (..., future, joints) in mm that hold the true joint with probability `coverage`.

        `observed` and `forecast` are (..., frames, joints, 3).
        """
        if coverage not in COVERAGES:
            raise SettingsError(f"coverage must be one of {', '.join(map(str, COVERAGES))}, not {coverage!r}")
        frames = forecast.shape[-3]
        logarithm = self.levels[COVERAGES.index(coverage), :frames]
        for regressor, slope in zip(_regressors(*_distances(observed, forecast)), self.slopes[:frames].T, strict=True):
            logarithm = logarithm + regressor * slope[:, None]
        return np.exp(logarithm)


def _distances(observed: Array, forecast: Array) -> tuple[Array, Array]:
    """Return each joint's forecast travel (..., future, joints), and the length of its recent path (..., 1, joints)."""
    recent = observed[..., -RECENT_FRAMES:, :, :]
    path = _norm(recent[..., 1:, :, :] - recent[..., :-1, :, :]).sum(axis=-2, keepdims=True)
    return _norm(forecast - observed[..., -1:, :, :]), path


def _regressors(travel: Array, path: Array) -> list[Array]:
    """Return log1p of each joint's forecast `travel` and recent `path` length, then of their means over joints."""
    of_body = [each.sum(axis=-1, keepdims=True) / each.shape[-1] for each in (travel, path)]
    return [np.log1p(each) for each in (travel, path, *of_body)]


def _norm(vectors: Array) -> Array:
    return np.sqrt(np.square(vectors) @ np.ones(3, vectors.dtype))
