"""The forecasts that need no training, and that a model must beat."""

from torch import Tensor

from posecast.motion.skeleton import Skeleton
from posecast.train.models import BASELINE_NAMES


def zero_velocity(observed: Tensor, future: int, skeleton: Skeleton) -> Tensor:
    """Repeat the last observed pose for `future` frames."""
    return observed[:, -1:].expand(-1, future, -1, -1)


def constant_velocity(observed: Tensor, future: int, skeleton: Skeleton) -> Tensor:
    """Move the last pose at the root's last velocity. Without a root or a second frame, repeat the last pose."""
    if skeleton.root is None or observed.shape[1] < 2:
        return zero_velocity(observed, future, skeleton)
    step = skeleton.origin(observed, -1) - skeleton.origin(observed, -2)
    return observed[:, -1:] + step.expand(-1, future, -1, -1).cumsum(dim=1)


BASELINES = dict(zip(BASELINE_NAMES, (zero_velocity, constant_velocity), strict=True))
