"""Random numbers from torch's generator. Each function's last arguments are the shape of its result."""

import math

import torch
from torch import Tensor


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return uniform(math.log(low), math.log(high), *shape).exp()


def chance(share: float, *shape: int) -> Tensor:
    """Return booleans, each true with probability `share`."""
    return torch.rand(shape) < share
