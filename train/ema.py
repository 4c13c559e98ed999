"""A running average of a model's weights, which is steadier than the weights of any one step."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Average:
    """Over about the last `share` of the steps so far. With a share of 0 it holds and does nothing."""

    def __init__(self, model: nn.Module, share: float) -> None:
        self.share = share
        self._model = {name: t for name, t in model.state_dict().items() if share and t.is_floating_point()}
        self.other: dict[str, Tensor] = {name: tensor.clone() for name, tensor in self._model.items()}

    def update(self, step: int) -> None:
        """After the step with this number, counted from 0."""
        if self.share:
            torch._foreach_lerp_(list(self.other.values()), list(self._model.values()), 1 / (1 + self.share * step))

    def swap(self) -> None:
        """Exchange the model's weights and `other`, in place, as a captured CUDA graph needs."""
        for name, tensor in self._model.items():
            self.other[name], new = tensor.clone(), self.other[name]
            tensor.copy_(new)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside, the model has the averaged weights, and `other` those that training goes on from."""
        self.swap()
        yield
        self.swap()
