"""Batch norm, activation, dropout and the residual sum as one compiled pass over memory, and its gradient.

Activations and their gradients are (batch, positions), in float32 or in bfloat16, whose bits NumPy holds as uint16.
The arithmetic is float32. Each thread takes a strip of positions. Neither the activations nor the dropout mask are
kept: the backward pass computes them again, which is cheaper than reading them. Sums over the batch go to arrays of
the strip's own, since threads that write next to each other contend for cache lines.
"""

from typing import Any

import numba
import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32

from posecast.core.arrays import Array
from posecast.core.compiling import compiled, inner

TANH = -1.0  # this value of `slope` selects tanh; any other is the slope of a leaky ReLU


@inner
def _wide(stored: Any) -> Any:
    """Return a stored number as float32."""
    if isinstance(stored, np.uint16):
        return u32(u32(stored) << u32(16)).view(f32)
    else:
        return stored


@inner
def _like(stored: Any, value: Any) -> Any:
    """Return the float32 `value` in the format of `stored`, rounded to the nearest with ties to even."""
    if isinstance(stored, np.uint16):
        bits = f32(value).view(u32)
        return np.uint16(u32(bits + u32(0x7FFF) + u32(u32(bits >> u32(16)) & u32(1))) >> u32(16))
    else:
        return value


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
    first: int, last: int, y: Array, skip: Array, out: Array,
    weight: Array, bias: Array, mean: Array, variance: Array, keys: Array, dropout: float, slope: Any, eps: Any,
) -> None:  # fmt: skip
    """Compute one strip. Training passes dropout `keys`, one a window; `mean` and `variance` are then outputs."""
    span = slice(first, last)
    weight, bias, mean, variance = weight[span], bias[span], mean[span], variance[span]
    windows, count = len(y), len(weight)
    if len(keys):
        origin = y[0, span]  # shifting by the first window avoids catastrophic cancellation in the variance
        sums, squares = np.zeros(count, f32), np.zeros(count, f32)
        for window in range(windows):
            row = y[window, span]
            for i in range(count):
                sums[i] += _wide(row[i]) - _wide(origin[i])
                squares[i] += (_wide(row[i]) - _wide(origin[i])) ** 2
        for i in range(count):
            variance[i] = (squares[i] - sums[i] ** 2 / f32(windows)) / f32(windows)
            mean[i] = _wide(origin[i]) + sums[i] / f32(windows)
    scale = np.empty(count, f32)
    for i in range(count):
        scale[i] = weight[i] / np.sqrt(variance[i] + eps)
    dropped, gain = u32(dropout * 2.0**32), f32(1 / (1 - dropout))
    for window in range(windows):
        row, result, key = y[window, span], out[window, span], keys[window] if len(keys) else u32(0)
        for i in range(count):
            value = _activate((_wide(row[i]) - mean[i]) * scale[i] + bias[i], slope)[0]
            result[i] = _like(result[i], value * (gain if _is_kept(key, first + i, dropped) else f32(0)))
        if len(skip):
            row = skip[window, span]
            for i in range(count):
                result[i] = _like(result[i], _wide(result[i]) + _wide(row[i]))


@inner
def _backward(
    first: int, last: int, y: Array, d_out: Array, d_y: Array, d_weight: Array, d_bias: Array,
    weight: Array, bias: Array, mean: Array, variance: Array, keys: Array, dropout: float, slope: Any, eps: Any,
) -> None:  # fmt: skip
    span = slice(first, last)
    weight, bias, mean, variance = weight[span], bias[span], mean[span], variance[span]
    d_weight, d_bias = d_weight[span], d_bias[span]
    windows, count = len(y), len(weight)
    inverse, sums, weighted_sums = np.empty(count, f32), np.zeros(count, f32), np.zeros(count, f32)
    for i in range(count):
        inverse[i] = f32(1) / np.sqrt(variance[i] + eps)
    dropped, gain = u32(dropout * 2.0**32), f32(1 / (1 - dropout))
    for window in range(windows):
        row, incoming, result, key = y[window, span], d_out[window, span], d_y[window, span], keys[window]
        for i in range(count):
            rate = _activate((_wide(row[i]) - mean[i]) * inverse[i] * weight[i] + bias[i], slope)[1]
            rate *= gain if _is_kept(key, first + i, dropped) else f32(0)
            result[i] = _like(result[i], _wide(incoming[i]) * rate)
        for i in range(count):
            sums[i] += _wide(result[i])
            weighted_sums[i] += _wide(result[i]) * (_wide(row[i]) - mean[i]) * inverse[i]
    for i in range(count):
        d_bias[i], d_weight[i] = sums[i], weighted_sums[i]
    share = f32(1 / windows)
    for window in range(windows):
        row, result = y[window, span], d_y[window, span]
        for i in range(count):
            through_statistics = share * (sums[i] + weighted_sums[i] * (_wide(row[i]) - mean[i]) * inverse[i])
            result[i] = _like(result[i], weight[i] * inverse[i] * (_wide(result[i]) - through_statistics))


@compiled(parallel=True)
def forward(width: int, y: Array, *rest: Any) -> None:
    for strip in numba.prange(-(-y.shape[1] // width)):
        _forward(np.int64(strip) * width, np.int64(strip + 1) * width, y, *rest)


@compiled(parallel=True)
def backward(width: int, y: Array, *rest: Any) -> None:
    for strip in numba.prange(-(-y.shape[1] // width)):
        _backward(np.int64(strip) * width, np.int64(strip + 1) * width, y, *rest)
