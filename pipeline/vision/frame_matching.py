"""Which frame of a video shows each row of a clip.

A user's recording has `time`, the seconds of each row on its file's own clock, and `clock`: the file's rate, its first
and last sample's time, and the source of its times. In the public datasets row t is frame t.
"""

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.motion.timing import FRAME_NUMBERS, TIME_STAMPS

NO_FRAME = -1
SAME_RATE = 0.02  # relative; phones miss their nominal rate by about this much
SAME_DURATION_S, CLOCK_DRIFT = 0.1, 0.002
JITTER = 0.25  # of a frame
MAX_AGE_S = 0.1  # a pose this long after the last frame lies in a hole of the video


class MismatchError(ValueError):
    """A video and a recording that cannot be matched with certainty."""


def timeline(arrays: Arrays) -> Arrays:
    """Return the arrays of a clip that match its rows to video frames: `length`, and `time` and `clock` if present."""
    length = arrays["length"] if "length" in arrays else np.array([len(arrays["action"])], "<i4")
    return {"length": length} | {name: arrays[name] for name in ("time", "clock") if name in arrays}


def same_timeline(previous: Arrays, arrays: Arrays) -> bool:
    """Return whether a clip's `previous` and current `arrays` match its rows to the same video frames."""
    return all(np.array_equal(previous.get(name, now), now) for name, now in timeline(arrays).items())


def match_by_row(length: int, frames: int, spare: int) -> Array:
    """Return the frame of each row, for a video that may have `spare` frames more or fewer than the clip has rows."""
    if abs(frames - length) > spare:
        raise MismatchError(f"the video has {frames} frames and its skeleton {length}")
    rows = np.arange(length)
    return np.where(rows < frames, rows, NO_FRAME)


def match_by_time(time: Array, clock: Array, shown_at: Array, is_whole: bool) -> Array:
    """Return the latest video frame at each row's `time`. `shown_at` is each frame's time in seconds, from 0.

    `is_whole` says that no frame can be missing from the middle of the video.
    """
    rate, first, last, kind = clock.tolist()
    frames, samples = len(shown_at), round((last - first) * rate) + 1
    step = shown_at[-1] / (frames - 1) if shown_at[-1] else 1 / rate
    duration, same_rate = frames * step, abs(step * rate - 1) < SAME_RATE
    mismatch = MismatchError(
        f"the video has {frames} frames at {1 / step:.4g} fps ({duration:.2f} s) and its skeleton {samples} at "
        f"{rate:.4g} fps ({samples / rate:.2f} s): correct fps or recorded_fps in clips.toml, or give the skeleton a "
        "time column that counts from the video's start"
    )
    if same_rate and kind != TIME_STAMPS:  # a pose for each frame, so counting beats two clocks that drift apart
        first, last = round(first * rate), round(last * rate)
        if samples != frames and not (kind == FRAME_NUMBERS and is_whole and last <= frames):
            raise mismatch
        start = first if samples == frames else int(first == 1 or last == frames)
        numbers = np.floor(time * rate - start + JITTER).astype(int)
        return np.where((numbers >= 0) & (numbers < frames), numbers, NO_FRAME)

    jitter = JITTER * min(step, 1 / rate)
    is_inside = first >= 0 and last < duration - jitter
    same_duration = abs(samples / rate - duration) <= SAME_DURATION_S + CLOCK_DRIFT * duration
    # Frame numbers that could be the video's own leave it open whether the person was lost or the rate is wrong.
    has_own_times = kind == TIME_STAMPS or (kind == FRAME_NUMBERS and round(last * rate) > frames)
    if (samples == frames and not same_rate) or not (same_duration or (is_inside and has_own_times)):
        raise mismatch
    time = time if is_inside else time - first  # else its clock did not start with the video
    numbers = np.searchsorted(shown_at, time + jitter, "right") - 1
    return np.where((numbers >= 0) & (time - shown_at[numbers] <= max(MAX_AGE_S, step)), numbers, NO_FRAME)
