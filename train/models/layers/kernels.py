"""Batch norm, activation, dropout and the residual sum as one compiled pass over memory, and its gradient.

Arrays are (batch, positions) in float32. Each thread takes a strip of positions that fits its cache. Neither the
activations nor the dropout mask are kept: the backward pass computes them again, which is cheaper than reading them.
"""

from typing import Any

import numba
import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32

from posecast.core.arrays import Array
from posecast.core.compiling import compiled, inner

STRIP = 512
TANH = -1.0  # this value of `slope` selects tanh; any other is the slope of a leaky ReLU


@inner
def _activate(z: Any, slope: Any) -> tuple[Any, Any]:
    """Return the activation and its derivative. tanh is Lambert's continued fraction to 10 terms, within 6e-6."""
    if slope != TANH:
        rate = f32(1) if z > 0 else slope
        return z * rate, rate
    z = f32(6.5) if z > f32(6.5) else f32(-6.5) if z < f32(-6.5) else z
    s = z * z
    above = (((f32(55) * s + f32(25740)) * s + f32(2837835)) * s + f32(91891800)) * s + f32(654729075)
    below = ((((s + f32(1485)) * s + f32(315315)) * s + f32(18918900)) * s + f32(310134825)) * s + f32(654729075)
    t = z * above / below
    return t, f32(1) - t * t


@inner
def _is_kept(key: u32, position: int, dropped: u32) -> Any:
    """Return whether dropout keeps `position`: its hash with the window's random `key` must be at least `dropped`."""
    x = u32(key + u32(u32(position) * u32(0x9E3779B9)))
    x = u32(u32(x ^ u32(x >> u32(16))) * u32(0x85EBCA6B))
    x = u32(u32(x ^ u32(x >> u32(13))) * u32(0xC2B2AE35))
    return x >= dropped


@inner
def _forward(
    strip: int, y: Array, skip: Array, out: Array,
    weight: Array, bias: Array, mean: Array, variance: Array, keys: Array, dropout: float, slope: Any, eps: Any,
) -> None:  # fmt: skip
    """Compute one strip. Training passes dropout `keys`, one a window; `mean` and `variance` are then outputs."""
    first = strip * STRIP
    span = slice(first, first + STRIP)
    weight, bias, mean, variance = weight[span], bias[span], mean[span], variance[span]
    windows, count = len(y), len(weight)
    if len(keys):
        origin = y[0, span]  # shifting by the first window avoids catastrophic cancellation in the variance
        for i in range(count):
            mean[i] = variance[i] = 0
        for window in range(windows):
            row = y[window, span]
            for i in range(count):
                mean[i] += row[i] - origin[i]
                variance[i] += (row[i] - origin[i]) ** 2
        for i in range(count):
            variance[i] = (variance[i] - mean[i] ** 2 / f32(windows)) / f32(windows)
            mean[i] = origin[i] + mean[i] / f32(windows)
    scale = np.empty(count, f32)
    for i in range(count):
        scale[i] = weight[i] / np.sqrt(variance[i] + eps)
    dropped, gain = u32(dropout * 2.0**32), f32(1 / (1 - dropout))
    for window in range(windows):
        row, result, key = y[window, span], out[window, span], keys[window] if len(keys) else u32(0)
        for i in range(count):
            value = _activate((row[i] - mean[i]) * scale[i] + bias[i], slope)[0]
            result[i] = value * (gain if _is_kept(key, first + i, dropped) else f32(0))
        if len(skip):
            row = skip[window, span]
            for i in range(count):
                result[i] += row[i]


@inner
def _backward(
    strip: int, y: Array, d_out: Array, d_y: Array, d_weight: Array, d_bias: Array,
    weight: Array, bias: Array, mean: Array, variance: Array, keys: Array, dropout: float, slope: Any, eps: Any,
) -> None:  # fmt: skip
    first = strip * STRIP
    span = slice(first, first + STRIP)
    weight, bias, mean, variance = weight[span], bias[span], mean[span], variance[span]
    d_weight, d_bias = d_weight[span], d_bias[span]
    windows, count = len(y), len(weight)
    inverse = np.empty(count, f32)
    for i in range(count):
        inverse[i] = f32(1) / np.sqrt(variance[i] + eps)
        d_weight[i] = d_bias[i] = 0
    dropped, gain = u32(dropout * 2.0**32), f32(1 / (1 - dropout))
    for window in range(windows):
        row, incoming, result, key = y[window, span], d_out[window, span], d_y[window, span], keys[window]
        for i in range(count):
            rate = _activate((row[i] - mean[i]) * inverse[i] * weight[i] + bias[i], slope)[1]
            result[i] = incoming[i] * rate * (gain if _is_kept(key, first + i, dropped) else f32(0))
        for i in range(count):
            d_bias[i] += result[i]
            d_weight[i] += result[i] * (row[i] - mean[i]) * inverse[i]
    share = f32(1 / windows)
    for window in range(windows):
        row, result = y[window, span], d_y[window, span]
        for i in range(count):
            through_statistics = share * (d_bias[i] + d_weight[i] * (row[i] - mean[i]) * inverse[i])
            result[i] = weight[i] * inverse[i] * (result[i] - through_statistics)


@compiled(parallel=True)
def forward(y: Array, *rest: Any) -> None:
    for strip in numba.prange(-(-y.shape[1] // STRIP)):
        _forward(np.int64(strip), y, *rest)


@compiled(parallel=True)
def backward(y: Array, *rest: Any) -> None:
    for strip in numba.prange(-(-y.shape[1] // STRIP)):
        _backward(np.int64(strip), y, *rest)
