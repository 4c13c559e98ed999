"""How far a joint may end up from its forecast, for any model.

Errors grow with how far the forecast moves a joint and with how fast it has been moving. A regression on the
validation windows says by how much, and the quantiles of what it leaves give each joint's and horizon's radius.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from posecast.core.errors import SettingsError
from posecast.train.models.model import distances

COVERAGES = (0.5, 0.8, 0.9, 0.95, 0.99)
COVERAGE = 0.9  # the default, and the one that is scored
RECENT_FRAMES = 10
FLOOR_MM = 0.01  # keeps the logarithm of an error finite, and the radius above zero
RIDGE = 1e-3  # a clue that never varies gets no weight


class Radius(NamedTuple):
    slopes: Tensor  # (future, clues)
    levels: Tensor  # (coverages, future, joints)

    @classmethod
    def fit(cls, observed: Tensor, forecast: Tensor, truth: Tensor) -> Self:
        clues, errors = _clues(observed, forecast), (distances(forecast, truth) + FLOOR_MM).log()
        varying = (clues - clues.mean(dim=0)).transpose(0, 1).flatten(1, 2)  # (future, windows x joints, clues)
        products = varying.mT @ varying / varying.shape[1] + RIDGE * torch.eye(clues.shape[-1])
        moments = varying.mT @ (errors - errors.mean(dim=0)).transpose(0, 1).flatten(1)[..., None] / varying.shape[1]
        slopes = torch.linalg.solve(products, moments)[..., 0]
        left = (errors - (clues * slopes[:, None]).sum(dim=-1)).sort(dim=0).values
        return cls(slopes, left[[int(share * len(left)) for share in COVERAGES]])

    def __call__(self, observed: Tensor, forecast: Tensor, coverage: float = COVERAGE) -> Tensor:
        """(batch, future, joints), in mm."""
        if coverage not in COVERAGES:
            raise SettingsError(f"coverage must be one of {', '.join(map(str, COVERAGES))}, not {coverage!r}")
        frames = forecast.shape[1]
        expected = (_clues(observed, forecast) * self.slopes[:frames, None]).sum(dim=-1)
        return (expected + self.levels[COVERAGES.index(coverage), :frames]).exp()


def _clues(observed: Tensor, forecast: Tensor) -> Tensor:
    """(batch, future, joints, 4): the travel forecast and the recent path, of the joint and of the whole body."""
    travel = distances(forecast, observed[:, -1:])
    recent = observed[:, -RECENT_FRAMES:]
    path = distances(recent[:, 1:], recent[:, :-1]).sum(dim=1, keepdim=True)
    clues = [travel, path, travel.mean(dim=2, keepdim=True), path.mean(dim=2, keepdim=True)]
    return torch.stack([clue.log1p().expand_as(travel) for clue in clues], dim=-1)
