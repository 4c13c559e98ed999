"""The joint mixer's layers. Activations are (batch, joints, width)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .graph import mix_nodes

IMAGE_WIDTH, IMAGE_DROPOUT = 32, 0.1


class Slots(NamedTuple):
    """Joints are mixed in slots. By default each joint has its own, and with a rig each landmark has one."""

    landmarks: Tensor | None = None  # (batch, slots, joints)
    anchors: Tensor | None = None  # (batch, joints, slots)

    def gather(self, of_joints: Tensor) -> Tensor:
        return of_joints if self.landmarks is None else self.landmarks @ of_joints

    def scatter(self, of_slots: Tensor) -> Tensor:
        return of_slots if self.anchors is None else self.anchors @ of_slots


class SwiGLU(nn.Module):
    def forward(self, h: Tensor) -> Tensor:
        gate, value = h.chunk(2, dim=-1)
        return nn.functional.silu(gate) * value


class Block(nn.Module):
    """A block mixes the joints through a bottleneck, and then applies an MLP to each joint alone.

    `slots` is the number of joints or landmarks that are mixed. With `adjacency`, each joint also gets a learned
    weighted sum of all joints' features. With `swiglu`, the MLP has a SwiGLU activation in place of GELU.
    """

    def __init__(
        self, slots: int, width: int, bottleneck: int, hidden: int, dropout: float, adjacency: bool, swiglu: bool
    ) -> None:
        super().__init__()
        narrow = min(bottleneck, max(4 * hidden // slots, 1))
        self.between = nn.Sequential(
            *(nn.LayerNorm(width), nn.Linear(width, narrow), nn.Flatten()),
            *(nn.Linear(slots * narrow, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, slots * narrow)),
            *(nn.Unflatten(1, (slots, narrow)), nn.Linear(narrow, width)),
        )
        self.adjacency = nn.Parameter(torch.zeros(slots, slots)) if adjacency else None
        inner, activation = (3 * width // 2, SwiGLU()) if swiglu else (2 * width, nn.GELU())
        self.within = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * inner if swiglu else inner), activation, nn.Linear(inner, width)
        )

    def forward(self, h: Tensor, slots: Slots) -> Tensor:
        norm, narrow, *mixing, widen = self.between
        normalised = norm(h)
        mixed = slots.gather(narrow(normalised))
        for layer in mixing:
            mixed = layer(mixed)
        h = h + widen(slots.scatter(mixed))
        if self.adjacency is not None:
            h = h + mix_nodes(self.adjacency, normalised)
        return h + self.within(h)


class Fusion(nn.Module):
    """This module embeds the image for adding to each joint's vector. It gives 0 at initialisation and for NaN rows."""

    def __init__(self, image_size: int, width: int) -> None:
        super().__init__()
        self.read = nn.Sequential(
            nn.BatchNorm1d(image_size, affine=False),
            nn.Linear(image_size, IMAGE_WIDTH),
            nn.Tanh(),
            zero_linear(IMAGE_WIDTH, width),
        )

    def forward(self, image: Tensor) -> Tensor:
        absent = image[:, :1].isnan()
        added = self.read(image.masked_fill(absent, 0))
        if self.training:
            absent = absent | (torch.rand_like(image[:, :1]) < IMAGE_DROPOUT)
        return added.masked_fill(absent, 0)[:, None]


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    for weights in linear.parameters():
        nn.init.zeros_(weights)
    return linear
