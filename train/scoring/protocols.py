"""Which windows a score covers. p8 and p256 are the drawn test sets of the Human3.6M literature."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from posecast.cache import Windows
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError, SettingsError

DRAWS = {"p8": 4, "p256": 128}  # from each of an action's two takes
PROTOCOLS = ("all", *DRAWS)
SEED, LOWEST_DRAW, END_MARGIN, FIRST_FUTURE = 1234567890, 16, 150, 50
# In h3.6m.zip these test files are also files of S6, S8 or S11, byte for byte. p8 and p256 cover them by definition.
REPEATED_CLIPS = frozenset({"S5_posing_1", "S5_posing_2", "S5_sittingdown_2", "S5_smoking_1", "S5_smoking_2"})


def horizons_ms(frames: int, fps: float) -> list[int]:
    return [round(1000 * k / fps) for k in range(1, frames + 1)]


def scope(scores: Mapping[str, Any]) -> str:
    """Return a line that says what a result of `evaluate` covers."""
    over = f"the actions {', '.join(scores['actions'])}" if scores["mean_over"] == "actions" else "windows"
    frames = "frames with features" if scores["with_features"] else "frames"
    return (
        f"{scores['dataset']} {scores['split']}, protocol {scores['protocol']}: {scores['windows']:,} windows of "
        f"{scores['observed']} + {scores['future']} {frames}, {scores['joints']} joints, in mm, mean over {over}"
    )


def repeats_note(protocol: str, clips: list[str]) -> str:
    return (
        f"Not held out: {', '.join(clips)} are repeated among the training or validation files. "
        f"{protocol} scores them, as published tables do; --protocol all leaves them out."
    )


def draw_frames(lengths: list[int], draws: int) -> list[list[int]]:
    """Return, for each take of an action, the first future frames of its test windows. Repeats are kept."""
    random = np.random.RandomState(SEED)  # the legacy generator's numbers define the protocol
    drawn = [[random.randint(LOWEST_DRAW, n - END_MARGIN) for n in lengths] for _ in range(draws)]
    return [[row[take] + FIRST_FUTURE for row in drawn] for take in range(len(lengths))]


def choose_windows(windows: Windows, protocol: str) -> Array:
    """Return the indices of the windows to score. On h36m's test split, actions that lack a take are left out."""
    if protocol not in PROTOCOLS:
        raise SettingsError(f"--protocol must be one of {', '.join(PROTOCOLS)}, not {protocol!r}")
    if not (windows.scoring.takes and windows.split == "test"):
        if protocol != "all":
            raise SettingsError(f"--protocol {protocol} is defined for the test split of h36m alone")
        return np.arange(len(windows))

    first = np.searchsorted(windows.index["clip"], np.arange(len(windows.clips) + 1))
    takes = defaultdict(list)
    for clip, start in enumerate(first[:-1]):
        takes[windows.index["action"][start]].append(clip)
    whole = [clips for clips in takes.values() if len(clips) == windows.scoring.takes]
    if not whole:
        raise PosecastError(f"no action has all {windows.scoring.takes} of its test takes in {windows.folder}")
    if protocol == "all":
        return np.concatenate([np.arange(first[clip], first[clip + 1]) for clips in whole for clip in clips])

    observed, future = windows.window.observed, windows.window.future
    most_observed, most_future = LOWEST_DRAW + FIRST_FUTURE, END_MARGIN - FIRST_FUTURE
    if observed > most_observed or future > most_future:
        raise SettingsError(f"{protocol} allows --observed {most_observed} and --future {most_future} at most")
    numbers = []
    for clips in whole:
        lengths = [int(first[clip + 1] - first[clip]) + observed + future - 1 for clip in clips]
        if min(lengths) <= LOWEST_DRAW + END_MARGIN:
            raise PosecastError(f"{windows.clips[clips[np.argmin(lengths)]]} is too short for {protocol}")
        for clip, frames in zip(clips, draw_frames(lengths, DRAWS[protocol]), strict=True):
            numbers += [first[clip] + frame - observed for frame in frames]
    return np.array(numbers)
