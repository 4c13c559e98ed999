"""Graph convolutions and the blocks made of them. Activations are (batch, nodes, features)."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]


def uniform(*shape: int, fan: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(fan**-0.5), fan**-0.5))


def mix_nodes(matrix: Tensor, h: Tensor) -> Tensor:
    if torch.compiler.is_exporting():
        return matrix @ h
    # In eager mode `matrix @ h` would copy h into a transposed layout, forwards and backwards.
    return torch.bmm(matrix.expand(h.shape[0], -1, -1), h)


class GraphConv(nn.Module):
    """Computes A H W + c, with a dense learned adjacency A."""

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
        if torch.compiler.is_exporting():  # a scale and a shift run faster than ONNX's batch norm between two reshapes
            assert self.running_mean is not None and self.running_var is not None
            scale = self.weight / (self.running_var + self.eps).sqrt()
            return input * scale.view(input.shape[1:]) + (self.bias - self.running_mean * scale).view(input.shape[1:])
        return super().forward(input.flatten(1)).view(input.shape)


class Layer(nn.Sequential):
    """Applies `transform`, whose output is (nodes, width), then batch norm, activation and dropout."""

    compiled = False  # set by `GCN.accelerate`

    def __init__(self, transform: nn.Module, nodes: int, width: int, activation: Activation, dropout: float) -> None:
        super().__init__(transform, Norm(nodes * width), activation(), nn.Dropout(dropout))
        self.size = nodes * width

    def forward(self, input: Tensor, skip: Tensor | None = None) -> Tensor:
        """`skip` is added to the result."""
        transform, norm, activation, dropout = self
        y = transform(input)
        if self.compiled:
            from .compiled import finish_layer

            return finish_layer(y, skip, norm, activation, cast(float, dropout.p))
        h = dropout(activation(norm(y)))
        return h if skip is None else skip + h


class Block(nn.Sequential):
    """Two graph layers, added to their input."""

    def __init__(self, nodes: int, width: int, activation: Activation, dropout: float) -> None:
        super().__init__(*(Layer(GraphConv(nodes, width, width), nodes, width, activation, dropout) for _ in range(2)))

    def forward(self, input: Tensor) -> Tensor:
        first, second = self
        return second(first(input), skip=input)
