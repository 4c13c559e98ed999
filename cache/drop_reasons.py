"""From the `filter` stage's verdicts on frames and steps to verdicts on windows."""

import numpy as np

from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Array, Arrays

# A verdict is an index into this list; a window is dropped under the first reason that applies.
VERDICTS = ("kept", "missing joint", "too short", "too far from root", "jump", "unlabelled")
KEPT, MISSING, SHORT, FAR, JUMP, UNLABELLED = range(len(VERDICTS))
JUDGED_FROM = ("frame_verdict", "step_verdict", "action")


def judge_windows(filtered: Arrays, window: WindowSettings) -> Array:
    """The verdict on each window of a clip. Window `i` starts at frame `i`."""
    return judge_spans(filtered, window.observed, window.observed + window.future)


def judge_spans(filtered: Arrays, observed: int, length: int) -> Array:
    if "frame_verdict" not in filtered:  # a dataset with no filter stage keeps every window
        return np.zeros(max(len(filtered["action"]) - length + 1, 0), np.uint8)
    frames, steps = filtered["frame_verdict"], filtered["step_verdict"]
    count = max(len(frames) - length + 1, 0)
    verdicts = np.zeros(count, np.uint8)
    if count and (frames.any() or steps.any()):
        verdicts[frames[observed - 1 :][:count] == UNLABELLED] = UNLABELLED
        # Step t leads from frame t - 1 to frame t, so the step into a window's first frame is not in it.
        verdicts[_any_within(steps[1:] == JUMP, length - 1)] = JUMP
        for reason in (FAR, SHORT, MISSING):
            verdicts[_any_within(frames == reason, length)] = reason
    return verdicts


def last_observed_frames(verdicts: Array, window: WindowSettings) -> Array:
    """The frame that ends the observation, for each kept window."""
    return np.flatnonzero(verdicts == KEPT) + (window.observed - 1)


def _any_within(marked: Array, length: int) -> Array:
    total = np.concatenate([[0], np.cumsum(marked)])
    return total[length:] > total[:-length]
