"""Image-assisted attention: the image and the activations together scale each feature by 1 to 2."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from posecast.train.settings import TrainSettings


class ImageGate(nn.Module):
    """A model calls this at each of its `taps`, which map p1, p2 and p3 to (nodes, features).

    It acts at the one that the settings name, and holds no parameters if they name none.
    """

    def __init__(self, settings: TrainSettings, taps: dict[str, tuple[int, int]], image_size: int) -> None:
        super().__init__()
        self.tap = settings.iaa
        if self.tap:
            nodes, width = taps[self.tap]
            self.of_pose = _perceptron(nodes * width, width, settings.iaa_layers)
            self.of_image = _perceptron(image_size, width, settings.iaa_layers) if settings.takes_images else None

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
