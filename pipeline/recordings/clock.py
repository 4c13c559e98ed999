"""This module gives each row of a recording a time, from time stamps, frame numbers or the order of the rows."""

from typing import NamedTuple

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.timing import BARE_ROWS, FRAME_NUMBERS, TIME_STAMPS, sample_rate
from posecast.pipeline.readers.recording import Recording, UnstatedError
from posecast.pipeline.sources.raw import RawFile

from .clips_toml import Description

SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ticks": 1e-7, "ns": 1e-9}
MAX_BODIES = 10_000
MAX_SECONDS = 1e8  # from the first sample to the last
RATES = (1, 10_000)  # frames a second; a rate outside this range means that the time unit was misread
MAX_REPEATS = 0.05  # the share of rows that may repeat a time with another pose, as a coarse clock makes them do
ROUNDING_S = 0.0051  # the rounding error of times that are written with two decimals


class Clock(NamedTuple):
    times: Array  # (rows,) seconds
    rows: dict[int, Array]  # each body's rows, in strictly rising time; the body with most rows comes first
    rate: float
    timing: int
    start: float  # the time of frame 0


def read_clock(file: RawFile, recording: Recording, description: Description) -> Clock:
    bodies = _rows_by_body(file, recording)
    main = next(iter(bodies.values()))
    rate = recording.rate or description.recorded_fps or description.fps
    frames, times = recording.frames, recording.times
    if description.time_unit == "frames" and times is not None:
        frames, times = times, None
    if times is not None and (np.abs(np.diff(times[main])) > 0).any():
        times = times * _seconds_per_tick(file, recording, description, times[main])
        if frames is not None:
            times = _reconcile(times, frames, main, rate)
        timing = TIME_STAMPS
    elif not rate:
        raise UnstatedError(file, "has neither times nor a frame rate", "recorded_fps", 30)
    elif frames is not None:
        if len(bad := np.flatnonzero((frames < 0) | (frames % 1 > 0))):
            raise file.damaged(f"frame numbers must be whole and 0 or more; entry {bad[0] + 1} is {frames[bad[0]]:g}")
        times, timing = frames / rate, FRAME_NUMBERS
    else:
        times, timing = np.empty(len(recording.positions)), BARE_ROWS
        for rows in bodies.values():
            times[rows] = np.arange(len(rows)) / rate

    shown = frames if timing == FRAME_NUMBERS else recording.times
    bodies = {body: _rising(file, recording, times, shown, rows, timing) for body, rows in bodies.items()}
    bodies = dict(sorted(((b, rows) for b, rows in bodies.items() if len(rows)), key=lambda item: -len(item[1])))
    if not bodies:
        raise file.damaged("holds no frames")
    main, start = next(iter(bodies.values())), min(float(times[rows[0]]) for rows in bodies.values())
    if max(times[rows[-1]] for rows in bodies.values()) - start > MAX_SECONDS:
        raise file.damaged("its times or frame numbers span years: correct them")
    if timing == TIME_STAMPS and len(main) > 1:
        rate = sample_rate(times[main])
    if not rate or not RATES[0] <= rate <= RATES[1]:
        raise file.damaged(
            f"has {rate or 0:g} frames a second: if its times are misread, state time_unit in clips.toml"
        )
    # Frame numbers count the frames of a video from 0, unless they start so late that they must be a device's.
    if timing == FRAME_NUMBERS and not recording.rate and start * rate <= max(len(main), 1000):
        start = 0.0
    return Clock(times, bodies, rate, TIME_STAMPS if recording.rate else timing, start)


def _rows_by_body(file: RawFile, recording: Recording) -> dict[int, Array]:
    if recording.bodies is None:
        return {0: np.arange(len(recording.positions))}
    ids, counts = np.unique(recording.bodies, return_counts=True)
    if len(ids) > MAX_BODIES or len(ids) == len(recording.bodies) > 20:
        raise file.damaged(f'has {len(ids)} body IDs: if that column holds no IDs, set body_column = "" in clips.toml')
    rows = np.split(np.argsort(recording.bodies, kind="stable"), np.cumsum(counts)[:-1])
    return {int(ids[n]): rows[n] for n in np.argsort(-counts, kind="stable")}


def _seconds_per_tick(file: RawFile, recording: Recording, description: Description, times: Array) -> float:
    """Return the seconds per unit of a time column: from clips.toml, the column's name, or else its median step."""
    if description.time_unit in SECONDS_PER:
        return SECONDS_PER[description.time_unit]
    if recording.seconds_per_tick:
        return recording.seconds_per_tick
    steps = np.abs(np.diff(times))
    step = float(np.median(steps[steps > 0]))
    if recording.frames is not None and (frames := np.nanmax(recording.frames) - np.nanmin(recording.frames)) > 0:
        step = step if (steps > 0).mean() > 0.5 else float(np.nansum(steps) / frames)  # a clock coarser than frames
    rates = {unit: 1 / (step * seconds) for unit, seconds in SECONDS_PER.items()}
    stated = recording.rate or description.recorded_fps or description.fps or 0
    # Only depth cameras write ticks of 100 ns, so that unit is considered only at their frame rates.
    likely = [unit for unit, rate in rates.items() if abs(rate - stated) < 0.1 * stated] or [
        unit for unit, rate in rates.items() if (12 < rate < 65 if unit == "ticks" else 4 <= rate < 950)
    ]
    if len(likely) != 1:
        proposal = "frames" if step == 1 else min(rates, key=lambda unit: abs(np.log(rates[unit] / 30)))
        raise UnstatedError(
            file, f"its time column steps by {step:g}, which leaves its unit unclear", "time_unit", proposal
        )
    return SECONDS_PER[likely[0]]


def _reconcile(times: Array, frames: Array, main: Array, rate: float | None) -> Array:
    """Return each row's time, recomputed from the frame numbers if the time stamps are rounded or hide lost frames."""
    steps, counts = np.diff(times[main]), np.diff(frames[main])
    if not (counts > 0).all() or not (steps >= 0).all():
        return times
    elapsed = frames - frames[main[0]]
    if rate and (np.abs(times[main[0]] + elapsed / rate - times) < ROUNDING_S).all():
        return times[main[0]] + elapsed / rate
    if (steps == 0).mean() > MAX_REPEATS:  # a clock that is coarser than the frames
        period = steps.sum() / counts.sum()
        is_stated = rate and abs(counts.sum() / rate - steps.sum()) <= steps.max()
        return times[main[0]] + elapsed * (1 / rate if rate and is_stated else period)
    usual, usual_count = np.median(steps), np.median(counts)
    if ((counts >= 2 * usual_count) & (steps < 1.1 * usual)).sum() > 0.9 * (counts > usual_count).sum():
        return times[main[0]] + elapsed * usual / usual_count  # times made from the row index hide lost frames
    return times


def _rising(file: RawFile, recording: Recording, times: Array, shown: Array | None, rows: Array, timing: int) -> Array:
    """Return one body's rows without those that repeat a sample or are empty. Refuses times that do not rise."""
    what = "frame numbers" if timing == FRAME_NUMBERS else "times"
    timeless = rows[~np.isfinite(times[rows])]
    if len(posed := timeless[np.isfinite(recording.positions[timeless]).any(axis=(1, 2))]):
        raise file.damaged(f"its {what} have a blank at entry {posed[0] + 1}: fill it in, or delete that row")
    rows = rows[np.isfinite(times[rows])]
    steps = np.diff(times[rows], prepend=-np.inf)
    repeats = np.flatnonzero(steps == 0)
    moved = np.abs(recording.positions[rows[repeats]] - recording.positions[rows[repeats - 1]]) > 0
    repeats = repeats[moved.any(axis=(1, 2))]
    tolerated = timing == TIME_STAMPS and len(repeats) <= MAX_REPEATS * len(rows)
    if len(bad := rows[np.union1d(np.flatnonzero(steps < 0), repeats[:0] if tolerated else repeats)]):
        assert shown is not None
        raise file.damaged(
            f"its {what} must rise, and entry {bad[0] + 1} is {shown[bad[0]]:.15g}: if the file shows several people, "
            "name the column that tells them apart as body_column in clips.toml"
        )
    return rows[steps > 0]
