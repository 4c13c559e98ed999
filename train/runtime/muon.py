"""Muon (Jordan et al., 2024): momentum whose update of each weight matrix is made close to orthogonal.

torch's own Muon always iterates in bfloat16, which is very slow on a CPU that lacks it.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from posecast.train.runtime.hardware import has_bfloat16

MOMENTUM = 0.95
QUINTIC, ITERATIONS = (3.4445, -4.775, 2.0315), 5  # the Newton-Schulz iteration that its authors give
UPDATE_RMS = 0.2  # about that of Adam, so that the two learning rates are in the same unit


class Muon(torch.optim.Adam):
    """A group with `muon` holds matrices, which get Muon's step at `muon` times its rate. The others get Adam's."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in filter(lambda group: group.get("muon"), self.param_groups):
            rate, by_shape = group["lr"] * group["muon"], defaultdict(list)
            for matrix in filter(lambda matrix: matrix.grad is not None, group["params"]):
                by_shape[min(matrix.shape), max(matrix.shape)].append(matrix)
            for (_, longer), matrices in by_shape.items():
                directions = torch.stack([_wide(self._direction(matrix), matrix) for matrix in matrices])
                updates = orthogonalised(directions).float().mul_(rate * UPDATE_RMS * longer**0.5)
                for matrix, update in zip(matrices, updates, strict=True):
                    matrix.mul_(1 - rate * group["weight_decay"]).sub_(_wide(update, matrix))
                    matrix.grad = None  # Adam passes over a parameter without a gradient
        super().step()

    def _direction(self, matrix: Any) -> Tensor:
        """Update the momentum of `matrix`, and return Nesterov's look-ahead."""
        state = self.state[matrix]
        if not state:  # Adam loads only states that have a step
            state.update(momentum=torch.zeros_like(matrix), step=torch.zeros(()))
        return matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return `matrices` (count, rows, columns) with all but their smallest singular values moved close to 1."""
    x = torch.nn.functional.normalize(matrices, dim=(1, 2))
    x = x.bfloat16() if has_bfloat16(x.device) else x
    linear, cubic, quintic = QUINTIC
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def _wide(tensor: Tensor, matrix: Tensor) -> Tensor:
    """Transpose `tensor` if `matrix` is tall, since the iteration is cheaper with fewer rows than columns."""
    return tensor.T if matrix.shape[0] > matrix.shape[1] else tensor
