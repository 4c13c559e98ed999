"""The numba kernels as one torch operation on a CPU: a layer's batch norm, activation, dropout and residual sum."""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from posecast.core.arrays import Array

from . import kernels

MAX_STRIP = 8192  # positions; wide strips stream from memory, and their statistics stay in the cache
_NO_SKIP, _NO_KEYS = np.empty((0, 0), np.float32), np.empty(0, np.uint32)


def finish_layer(y: Tensor, skip: Tensor | None, norm: Any, activation: Any, dropout: float) -> Tensor:
    """Return `skip + dropout(activation(norm(y)))`. It has a gradient only in training."""
    slope = np.float32(kernels.TANH if isinstance(activation, nn.Tanh) else activation.negative_slope)
    if norm.training:
        return _Training.apply(y, skip, norm.weight, norm.bias, norm, (dropout, slope, np.float32(norm.eps)))
    statistics = (norm.weight, norm.bias, norm.running_mean, norm.running_var)
    return _forward(y, skip, statistics, _NO_KEYS, 0.0, slope, np.float32(norm.eps))


class _Training(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, skip: Tensor | None, weight: Tensor, bias: Tensor, norm: Any, rest: Any) -> Tensor:
        mean, variance = torch.empty_like(weight), torch.empty_like(weight)
        keys = torch.randint(2**32, (len(y),)).numpy().astype(np.uint32)
        out = _forward(y, skip, (weight, bias, mean, variance), keys, *rest)
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (len(y) / (len(y) - 1)), norm.momentum)
        norm.num_batches_tracked += 1
        ctx.save_for_backward(y, weight, bias, mean, variance)
        ctx.rest = (keys, *rest)
        return out

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        (d_out,), (y, *statistics) = incoming, ctx.saved_tensors
        d_y, d_weight, d_bias = y.new_empty(y.shape), torch.empty_like(statistics[0]), torch.empty_like(statistics[0])
        gradients = (_rows(d_y), d_weight.numpy(), d_bias.numpy())
        kernels.backward(_strip(y), _rows(y), _rows(d_out), *gradients, *_arrays(statistics), *ctx.rest)
        return d_y, d_out if ctx.needs_input_grad[1] else None, d_weight, d_bias, None, None


def _forward(y: Tensor, skip: Tensor | None, statistics: Any, *rest: Any) -> Tensor:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # numba shares OpenMP with torch, and resets it to all cores at its start
        torch.set_num_threads(threads)
    out = (y if skip is None else skip).new_empty(y.shape)
    added = _NO_SKIP if skip is None else _rows(skip)
    kernels.forward(_strip(y), _rows(y), added, _rows(out), *_arrays(statistics), *rest)
    return out


def _strip(y: Tensor) -> int:
    """Return the width of equal strips that keep every thread busy. It has no effect on the result."""
    positions, threads = y[0].numel(), torch.get_num_threads()
    return 64 * math.ceil(positions / 64 / threads / math.ceil(positions / threads / MAX_STRIP))


def _rows(activations: Tensor) -> Array:
    rows = activations.detach().contiguous().flatten(1)
    return (rows.view(torch.uint16) if rows.dtype == torch.bfloat16 else rows).numpy()


def _arrays(tensors: Any) -> tuple[Array, ...]:
    return tuple(tensor.detach().numpy() for tensor in tensors)
