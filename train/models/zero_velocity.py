"""The baseline that every forecaster must beat: nobody moves."""

from torch import Tensor

from .model import Model


class ZeroVelocity(Model):
    rolls_out = True

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        return observed[:, -1:].expand(-1, self.future, -1, -1)
