"""From samples at any times to frames at one rate, with gaps kept and without looking into the future."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from posecast.core.arrays import Array

JITTER_S = 0.004  # the error allowed in a time stamp, and so the farthest that a frame looks ahead
RATE_TOLERANCE = 0.002  # 29.97 passes for 30
DEFAULT_FPS = 30.0
_EXACT_S = 1e-6
# What a file says of time: nothing; times or a rate; or only frame numbers. The parse array `clock` ends with it.
BARE_ROWS, TIME_STAMPS, FRAME_NUMBERS = range(3)


def same_rate(first: float, second: float) -> bool:
    """Return whether one frame rate passes for the other, as 29.97 does for 30."""
    return abs(first - second) <= RATE_TOLERANCE * max(first, second)


def longest_step(usual: float) -> float:
    """Return the longest interval, in seconds, that is not a gap between samples that are `usual` seconds apart."""
    return max(1.5 * usual, usual + 2 * JITTER_S) + _EXACT_S


def sample_rate(times: Array) -> float:
    """Return the sample rate, in Hz, of two or more rising `times`, leaving out gaps.

    The rate is rounded to a whole number if it is within jitter or `RATE_TOLERANCE` of one, as 29.97 is of 30.
    """
    steps = np.diff(times)
    steps = steps[steps <= longest_step(float(np.quantile(steps, 0.5, method="lower")))]
    rate = float(len(steps) / steps.sum())
    whole = max(round(rate), 1)
    unsure = min(2 * float(steps.std()), 2 * JITTER_S) / float(steps.sum())
    return float(whole) if abs(rate / whole - 1) <= RATE_TOLERANCE + unsure else rate


def default_fps(rates: Iterable[float]) -> float:
    """Return the rate at which recordings of these rates are prepared: 30, or the lowest if that is lower."""
    lowest = min(rates, default=DEFAULT_FPS)
    return DEFAULT_FPS if lowest > DEFAULT_FPS or same_rate(lowest, DEFAULT_FPS) else float(lowest)


@dataclass(frozen=True)
class FramePlan:
    """How each frame is made from two samples. Frames that fall in a gap are left out."""

    frames: Array  # the frame numbers, rising
    times: Array  # on the recording's clock
    nearest: Array  # the sample that is nearest in time
    other: Array  # the second sample, for interpolation or extrapolation
    weights: Array  # the share of `other`, which is negative where the frame is extrapolated
    looks_ahead: Array  # whether it uses a sample more than JITTER_S later, so that no observation may end with it

    def apply(self, values: Array) -> Array:
        """Resample `values` (samples, ...) to (frames, ...). A frame is NaN where one of its own samples is."""
        resampled = values[self.nearest].astype(np.result_type(values, np.float32), copy=False)
        mixed = np.flatnonzero(self.weights)
        weights = self.weights[mixed].reshape(-1, *[1] * (values.ndim - 1)).astype(resampled.dtype)
        resampled[mixed] += weights * (values[self.other[mixed]] - resampled[mixed])
        return resampled


def plan_frames(times: Array, fps: float, start: float | None = None) -> FramePlan:
    """Return the samples and weights that resample a recording to `fps`. Its `times` must rise strictly.

    Frame 0 is at `start`, or at the first sample. Samples at that rate, or at a multiple of it, are frames as they
    are. An observed pose must not depend on the future. So any other frame is interpolated only if the next sample
    comes within JITTER_S after it, and else extrapolated from the last two. Extrapolating a slower recording would
    make up poses, so it is always interpolated, and `looks_ahead` marks the frames that use a later sample.
    """
    stamps = np.asarray(times, np.float64)
    start = float(stamps[0]) if start is None else start
    usual = 1 / sample_rate(stamps) if len(stamps) > 1 else 1 / fps
    clock = _steady_clock(stamps - start, usual, fps)
    joined = np.append(np.diff(clock) <= longest_step(usual), False)  # whether a sample's successor follows with no gap

    # Each run of samples between two gaps gives the frames in its span.
    firsts, lasts = np.flatnonzero(~np.roll(joined, 1)), np.flatnonzero(~joined)
    slack = min(JITTER_S, usual / 2)
    low = np.maximum(np.ceil((clock[firsts] - slack) * fps), 0).astype(np.int64)
    counts = np.maximum(np.floor((clock[lasts] + slack) * fps).astype(np.int64) + 1 - low, 0)
    run = np.repeat(np.arange(len(counts)), counts)
    frames = low[run] + np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
    first, last, at = firsts[run], lasts[run], frames / fps

    before = np.clip(np.searchsorted(clock, at + _EXACT_S) - 1, first, last)
    after = np.minimum(before + 1, last)
    since, until = at - clock[before], clock[after] - at
    slower = usual > 1 / fps and not same_rate(1 / usual, fps)
    # The first sample after a gap has no velocity to extrapolate with.
    far_from_last = (slower | (before == first)) & (since > JITTER_S)
    interpolated = (after > before) & (since > _EXACT_S) & ((until <= JITTER_S + _EXACT_S) | far_from_last)
    other = np.where(interpolated, after, np.maximum(before - 1, first))
    span = clock[other] - clock[before]
    weights = np.divide(since, span, out=np.zeros(len(at)), where=(span != 0) & (since > _EXACT_S))
    swap = weights > 0.5
    return FramePlan(
        frames=frames,
        times=stamps[before] + since,
        nearest=np.where(swap, other, before),
        other=np.where(swap, before, other),
        weights=np.where(swap, 1 - weights, weights),
        looks_ahead=interpolated & (until > JITTER_S + _EXACT_S),
    )


def interpolation_weights(times: Array, at: Array) -> Array:
    """Return the weights (len(at), len(times)) that interpolate samples at rising `times` to `at`."""
    if len(times) == 1:
        return np.ones((len(at), 1), np.float32)
    after = np.searchsorted(times[1:-1], at) + 1
    share = (at - times[after - 1]) / (times[after] - times[after - 1])
    weights, rows = np.zeros((len(at), len(times)), np.float32), np.arange(len(at))
    weights[rows, after - 1], weights[rows, after] = 1 - share, share
    return weights


def cubic_weights(times: Array, at: Array) -> Array:
    """Return weights as `interpolation_weights` does, for a cubic Hermite spline through three or more samples."""
    samples, steps = np.eye(len(times)), np.diff(times)[:, None]
    inner = (samples[2:] - samples[:-2]) / (steps[1:] + steps[:-1])
    ends = 2 * (samples[[1, -1]] - samples[[0, -2]]) / steps[[0, -1]] - inner[[0, -1]]  # they end in parabolas
    slopes = np.concatenate([ends[:1], inner, ends[1:]])
    before = np.searchsorted(times[1:-1], at)
    share = (at - times[before])[:, None] / steps[before]
    rest = 1 - share
    weights = samples[before] * rest**2 * (1 + 2 * share) + samples[before + 1] * share**2 * (1 + 2 * rest)
    bend = steps[before] * share * rest * (rest * slopes[before] - share * slopes[before + 1])
    return (weights + bend).astype(np.float32)


def _steady_clock(times: Array, usual: float, fps: float) -> Array:
    """Take jitter and drift out of `times` if they tick at `fps`, or at a whole multiple or fraction of it."""
    period = 1 / (fps * round(1 / (usual * fps))) if usual * fps < 1 else round(usual * fps) / fps
    steps = np.diff(times)
    ticks = np.rint(steps / period)
    regular = np.abs(steps - ticks * period) <= min(2 * JITTER_S, 0.4 * period)
    if not same_rate(1 / usual, 1 / period) or (ticks < 1).any() or (~regular & (ticks < 2)).any():
        return times
    return np.asarray((round(times[0] / period) + np.append(0, np.cumsum(ticks))) * period)
