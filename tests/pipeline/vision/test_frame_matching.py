"""Matching a user's video to the poses by time."""

import made
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made import numbered_video, shown_number, stored, walk, write

from posecast.motion.timing import BARE_ROWS, FRAME_NUMBERS, TIME_STAMPS
from posecast.pipeline.datasets import kinect
from posecast.pipeline.vision.frame_matching import MismatchError, match_by_time


def match(samples, rate, kind, frames, fps, every=1, is_whole=True):
    """The frame of each `every`th of the samples, which are numbered at `rate`."""
    times = np.array(samples) / rate
    clock = np.array([rate, times[0], times[-1], kind])
    return match_by_time(times[::every], clock, np.arange(frames) / fps, is_whole).tolist()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        pytest.param((range(60), 30, BARE_ROWS, 60, 30), range(60), id="a pose for each frame"),
        pytest.param((range(18_000), 30, BARE_ROWS, 18_000, 29.97), range(18_000), id="29.97 does not drift"),
        pytest.param((range(1, 61), 30, FRAME_NUMBERS, 60, 30), range(60), id="numbered from 1"),
        pytest.param((range(9, 61), 30, FRAME_NUMBERS, 60, 30), range(8, 60), id="from 1, entering late"),
        pytest.param((range(790, 850), 30, FRAME_NUMBERS, 60, 30), range(60), id="numbered from anywhere"),
        pytest.param((range(56), 30, FRAME_NUMBERS, 60, 30), range(56), id="lost at the end"),
        pytest.param((range(7, 40), 30, TIME_STAMPS, 60, 30), range(7, 40), id="stamps inside the video"),
        pytest.param((range(9000, 9060), 30, TIME_STAMPS, 60, 30), range(60), id="another clock"),
        pytest.param((range(180), 90, BARE_ROWS, 60, 30), np.arange(180) // 3, id="a slower video"),
        pytest.param((range(150), 90, FRAME_NUMBERS, 60, 30, 3), range(50), id="slower, and lost at the end"),
        pytest.param((range(60), 30, BARE_ROWS, 120, 60), range(0, 120, 2), id="a faster video"),
        pytest.param((range(120), 60, BARE_ROWS, 120, 60, 2), range(0, 120, 2), id="resampled"),
    ],
)
def test_each_pose_gets_its_frame(arguments, expected):
    assert match(*arguments) == list(expected)


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param((range(60), 30, BARE_ROWS, 60, 60), id="as many frames at another rate"),
        pytest.param((range(60), 30, TIME_STAMPS, 60, 15), id="the same, with stamps"),
        pytest.param((range(56), 30, BARE_ROWS, 60, 30), id="rows lost, but not known where"),
        pytest.param((range(56), 30, FRAME_NUMBERS, 60, 15), id="lost at the end, or a wrong rate"),
        pytest.param((range(56), 30, FRAME_NUMBERS, 60, 30, 1, False), id="frames lost from the middle"),
        pytest.param((range(90), 30, TIME_STAMPS, 60, 30), id="a video that was cut short"),
        pytest.param((range(9000, 9030), 30, TIME_STAMPS, 60, 30), id="a part, on another clock"),
    ],
)
def test_what_is_not_certain_is_refused_with_both_rates(arguments):
    with pytest.raises(MismatchError, match=f"at {arguments[4]} fps .* at {arguments[1]} fps"):
        match(*arguments)


def test_a_pose_in_a_hole_of_the_video_gets_no_frame():
    shown_at = np.delete(np.arange(60), slice(20, 40)) / 30
    numbers = match_by_time(np.arange(60) / 30, np.array([30, 0, 59 / 30, TIME_STAMPS]), shown_at, False)
    assert numbers[[19, 20, 25, 39, 40]].tolist() == [19, 19, -1, -1, 20]


@given(st.floats(10, 240), st.floats(10, 120), st.integers(0, 99))
def test_no_pose_gets_a_frame_from_its_future(rate, fps, seed):
    shown_at = np.cumsum(np.r_[0, np.random.default_rng(seed).uniform(0.5, 1.5, 200)]) / fps
    time = np.arange(0, shown_at[-1], 1 / rate)[:-1]
    if len(time) != len(shown_at):
        numbers = match_by_time(time, np.array([rate, 0, time[-1], TIME_STAMPS]), shown_at, True)
        assert (shown_at[numbers] - time <= 0.25 / rate + 1e-9)[numbers >= 0].all()


@pytest.mark.parametrize(
    ("rate", "column", "fps", "frames", "expected"),
    [
        (90, {}, 30, 50, range(11, 20)),
        (30, {}, 60, 100, range(22, 40, 2)),
        (30, {}, 15, 25, np.arange(11, 20) // 2),
        (30, {"frame": np.arange(50)}, 30, 54, range(11, 20)),
    ],
    ids=["faster joints", "faster video", "slower video", "lost at the end"],
)
def test_stored_features_show_the_stored_video_frame(cli, raw, cache, encoder, rate, column, fps, frames, expected):
    poses = walk(50 * rate // 30, 0)
    files = {
        "a.npz": made.npz_bytes(positions=poses, pixels=kinect.project(poses * 1000), **column),
        "a.mp4": numbered_video(frames, codec="libx264", container="mp4", fps=fps),
        "clips.toml": made.toml(skeleton="kinect", units="m", fps=30, recorded_fps=rate, frame_size=[1920, 1080]),
    }
    cli("prepare", "clips", "--raw", write(raw, files))
    arrays = stored(cache, "clips")
    assert arrays["features", "a", "video_frame"].tolist() == list(expected)
    assert shown_number(arrays["features", "a", "features"]).tolist() == [frame % 38 for frame in expected]
