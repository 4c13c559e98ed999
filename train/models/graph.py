"""Graph convolutions and the blocks made of them. Activations are (batch, nodes, features)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]


def uniform(*shape: int, fan: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(fan**-0.5), fan**-0.5))


def mix_nodes(matrix: Tensor, h: Tensor) -> Tensor:
    # Plain `matrix @ h` would copy h into a transposed layout, forwards and backwards.
    return torch.bmm(matrix.expand(len(h), -1, -1), h)


class GraphConv(nn.Module):
    """A H W + c, with a dense learned adjacency A."""

    def __init__(self, nodes: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.adjacency = uniform(nodes, nodes, fan=outputs)
        self.weight = uniform(outputs, inputs, fan=outputs)
        self.bias = uniform(outputs, fan=outputs)

    def forward(self, h: Tensor) -> Tensor:
        return nn.functional.linear(mix_nodes(self.adjacency, h), self.weight, self.bias)


class Norm(nn.BatchNorm1d):
    """Batch norm of each (node, feature) position on its own."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1)).view(input.shape)


class Dropout(nn.Dropout):
    """On a CPU, torch draws its mask so slowly that it costs a third of a step. This uses 16 raw bits a value."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        dropped = round(self.p * 2**16)
        seed = int(torch.randint(2**62, ()))  # so torch's generator is the only state to seed and save
        bits = np.random.SFC64(seed).random_raw(input.numel() // 4 + 1).view(np.int16)[: input.numel()]
        mask = torch.from_numpy(bits).view(input.shape).to(input.dtype).ge_(dropped - 2**15)
        return input * mask.mul_(2**16 / (2**16 - dropped))


def layer(transform: nn.Module, nodes: int, width: int, activation: Activation, dropout: float) -> nn.Sequential:
    """`transform`, whose output is (nodes, width), then batch norm, activation and dropout."""
    return nn.Sequential(transform, Norm(nodes * width), activation(), Dropout(dropout))


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        change = input
        for module in self:
            change = module(change)
        return input + change


def block(nodes: int, width: int, activation: Activation, dropout: float) -> Residual:
    return Residual(*(layer(GraphConv(nodes, width, width), nodes, width, activation, dropout) for _ in range(2)))
