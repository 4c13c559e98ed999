"""Why a window is dropped, from the reasons that the `filter` stage stored for its frames and steps."""

import numpy as np

from posecast.core.arrays import Array, Arrays

from .window_settings import WindowSettings

# A stored reason is an index into this list. A window is dropped under the first one that applies.
DROP_REASONS = ("kept", "missing joint", "too short", "too far from root", "jump", "unlabelled", "interpolated")
KEPT, MISSING, SHORT, FAR, JUMP, UNLABELLED, LOOKS_AHEAD = range(len(DROP_REASONS))
LAST_FRAME_REASONS = (UNLABELLED, LOOKS_AHEAD)  # these count only at the last observed frame
FILTER_ARRAYS = ("frame_verdict", "step_verdict", "action")


def window_reasons(filtered: Arrays, window: WindowSettings) -> Array:
    """Return each window's index into `DROP_REASONS`, from a clip's `filter` arrays. Window `i` starts at frame `i`."""
    return span_reasons(filtered, window.observed, window.length)


def span_reasons(filtered: Arrays, observed: int, length: int) -> Array:
    """Return the drop reason of each window of `length` frames, of which the first `observed` are the input."""
    if "frame_verdict" not in filtered:  # a dataset with no filter stage keeps every window
        return np.zeros(max(len(filtered["action"]) - length + 1, 0), np.uint8)
    frames, steps = filtered["frame_verdict"], filtered["step_verdict"]
    count = max(len(frames) - length + 1, 0)
    reasons = np.zeros(count, np.uint8)
    if count and (frames.any() or steps.any()):
        for reason in LAST_FRAME_REASONS:
            reasons[frames[observed - 1 :][:count] == reason] = reason
        # Step t leads from frame t - 1 to frame t, so the step into a window's first frame is not in it.
        reasons[_any_within(steps[1:] == JUMP, length - 1)] = JUMP
        for reason in (FAR, SHORT, MISSING):
            reasons[_any_within(frames == reason, length)] = reason
    return reasons


def last_observed_frames(reasons: Array, window: WindowSettings) -> Array:
    """Return the frame that ends the observation, for each kept window."""
    return np.flatnonzero(reasons == KEPT) + (window.observed - 1)


def _any_within(marked: Array, length: int) -> Array:
    total = np.concatenate([[0], np.cumsum(marked)])
    return total[length:] > total[: len(total) - length]
