"""Image-assisted attention: the image and the activations together scale each feature by 1 to 2."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class ImageGate(nn.Module):
    """A model calls the gate at positions p1, p2 and p3. Only at `tap` does it scale activations (batch, nodes, width).

    With no `tap` it holds no parameters, and with an `image_size` of 0 it has no branch for the image.
    """

    def __init__(self, tap: str | None, layers: int, nodes: int, width: int, image_size: int) -> None:
        super().__init__()
        self.tap = tap
        if tap:
            self.of_pose = _perceptron(nodes * width, width, layers)
            self.of_image = _perceptron(image_size, width, layers) if image_size else None

    def forward(self, tap: str, h: Tensor, image: Tensor | None) -> Tensor:
        if tap != self.tap:
            return h
        logits = self.of_pose(h.flatten(1))
        attention = torch.sigmoid(logits + self.of_image(image) if self.of_image else logits).to(h.dtype)
        return h * (1 + attention[:, None])


def _perceptron(inputs: int, outputs: int, layers: int) -> nn.Sequential:
    """Each layer but the last halves the width."""
    widths = [inputs >> halvings for halvings in range(layers)] + [outputs]
    modules = [module for a, b in pairwise(widths) for module in (nn.Linear(a, b), nn.LeakyReLU(0.2))]
    return nn.Sequential(*modules[:-1])
