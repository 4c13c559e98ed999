"""Times, frame numbers, gaps and resampling."""

import numpy as np
import pytest
from formats import c3d, person, plain_csv, trc, z_up
from made import stored
from numpy.testing import assert_allclose, assert_array_equal

from posecast.cache import Windows
from posecast.core.errors import PosecastError
from posecast.motion.timing import JITTER_S

FRAMES = np.arange(60)
HOLED = np.r_[0:30, 60:90]


@pytest.mark.parametrize(
    "column", [{"time": HOLED / 30}, {"frame_idx": HOLED}, {"fnum": HOLED}, {"frame": HOLED, "time": FRAMES / 30}]
)
def test_no_window_spans_a_hole(prepare, cache, stated, column):
    assert "No window is left" in prepare({"a.csv": plain_csv(person(HOLED / 30), **column)}, **stated)
    assert_array_equal(stored(cache, "clips")["parse", "a", "frame"], HOLED)


@pytest.mark.parametrize("rate", [15, 24, 100, 120])
def test_every_pose_is_at_its_true_time(convert, stated, rate):
    times = np.arange(2 * rate + 1) / rate
    _, parsed = convert({"a.csv": plain_csv(person(times), time=7 + times)}, **stated)
    assert_allclose(parsed["time"], 7 + np.arange(61) / 30)
    assert_allclose(parsed["positions"], person(np.arange(61) / 30), atol=4 if rate < 30 else 0.5)


@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e7, 1e9])
def test_the_unit_of_a_time_column_follows_from_its_step_and_jitter_is_no_gap(convert, per_second):
    times = 5000 + FRAMES / 29.97 + np.random.default_rng(0).uniform(-0.002, 0.002, 60)
    dataset, parsed = convert({"a.csv": plain_csv(person(FRAMES / 30), timestamp=times * per_second)})
    assert dataset.fps == 30
    assert_allclose(parsed["positions"], person(FRAMES / 30), atol=1e-5)


def test_an_unclear_unit_is_asked_for(convert, stated):
    files = {"a.csv": plain_csv(person(FRAMES / 30), time=HOLED)}
    with pytest.raises(PosecastError, match=r'steps by 1, .* time_unit = "frames"'):
        convert(files, **stated)
    assert_array_equal(convert(files, **stated, time_unit="frames")[1]["frame"], HOLED)


def test_the_default_rate_is_30_or_the_files_own_if_lower(convert):
    files = {f"{rate}.trc": trc(person(FRAMES / rate), rate) for rate in (120, 25)}
    assert convert({"a.trc": files["120.trc"]})[0].fps == 30
    assert convert(files)[0].fps == 25
    assert convert(files, fps=60)[0].fps == 60


def test_a_very_high_fps_is_the_files_rate_unless_recorded_fps_is_stated_too(convert, stated):
    files = {"a.csv": plain_csv(person(np.arange(960) / 480))}
    dataset, parsed = convert(files, **stated | {"fps": 480})
    assert dataset.fps == 30
    assert_allclose(parsed["positions"], person(FRAMES / 30), atol=1e-5)
    assert convert(files, **stated | {"fps": 480, "recorded_fps": 480})[0].fps == 480


@pytest.mark.parametrize("trouble", [{"stated_rate": 0}, {"decimals": 2}, {"stated_rate": 0, "decimals": 3}])
def test_trc_with_no_rate_or_with_rounded_times(convert, trouble):
    _, parsed = convert({"a.trc": trc(person(np.arange(240) / 120), 120, **trouble)})
    assert_allclose(parsed["positions"], person(FRAMES / 30), atol=1e-5)


def test_frame_numbers_refine_a_coarse_clock(convert, stated):
    frames = np.arange(150)
    _, parsed = convert({"a.csv": plain_csv(person(frames / 30), frame=frames, time_s=frames // 30)}, **stated)
    assert_allclose(parsed["positions"], person(frames / 30), atol=1e-5)


def test_a_sample_that_was_logged_twice_counts_once(convert, stated):
    twice = np.repeat(FRAMES, 2) / 30
    assert_array_equal(convert({"a.csv": plain_csv(person(twice), time=twice)}, **stated)[1]["frame"], FRAMES)


@pytest.mark.parametrize("frames", [790_000 + FRAMES, np.r_[0:30, 790_000:790_030]])
def test_frames_that_were_never_recorded_take_no_room(prepare, cache, stated, frames):
    prepare({"a.csv": plain_csv(person(FRAMES / 30), frame=frames)}, **stated)
    assert sum(path.stat().st_size for path in cache.rglob("*.h5")) < 200_000
    arrays = stored(cache, "clips")
    assert_allclose(arrays["parse", "a", "time"][arrays["parse", "a", "frame"]], frames / 30)
    assert len(Windows(cache, "clips")) == (19 if frames[0] else 0)


@pytest.mark.parametrize("column", ["frame", "timestamp_usec"])
def test_an_id_column_separates_two_people_and_select_chooses_one(prepare, cache, stated, column):
    first, second = person(FRAMES / 30), person(0 * FRAMES) + np.array([450, 0, 0])
    moments = np.repeat(FRAMES * (1 if column == "frame" else 33_333), 2)
    both = np.stack([second, first], axis=1).reshape(120, 6, 3)
    prepare({"a.csv": plain_csv(both, **{column: moments}, body_id=np.tile([4, 9], 60))}, **stated)
    arrays = stored(cache, "clips")
    assert arrays["select", "a", "candidate"].tolist() == [9, 4]
    assert_allclose(arrays["joints", "a", "positions"], first, atol=1e-3)
    assert "body_column" in prepare({"b.csv": plain_csv(both, **{column: moments})}, status=1)


def test_one_motion_at_any_rate_in_any_units_and_axes_gives_the_same_windows(prepare, cache):
    def sampled(rate, phase):
        return person(np.arange(2 * rate) / rate, phase)

    # Copies of a recording are left out, so each file has a phase of its own.
    files = {
        "0.csv": plain_csv(sampled(30, 0) / 1000, time=FRAMES / 30),
        "1.trc": trc(z_up(sampled(100, 1)) / 25.4, 100, "in"),
        "2.c3d": c3d(z_up(sampled(120, 2)) / 1000, 120, UNITS=["m"]),
        "3.trc": trc(sampled(100, 3) / 25.4, 100, "in"),
    }
    prepare(files, up="y")
    windows = Windows(cache, "clips", "train+val+test")
    assert len(windows) == 4 * 19
    for window in windows:
        truth = person((window["frame"] + np.arange(-11, 31)) / 30, int(window["clip"]))
        assert_allclose(np.concatenate([window["observed"], window["future"]]), truth - truth[11, 0], atol=3)


@pytest.mark.parametrize("rate", [15, 25, 30, 50, 100])
def test_no_observed_pose_depends_on_the_future(prepare, cache, stated, rate):
    times = np.arange(3 * rate) / rate + np.random.default_rng(rate).uniform(-0.001, 0.001, 3 * rate)
    cuts = range(20, 26)
    files = {"whole.csv": plain_csv(person(times), time=times)}
    for cut in cuts:
        later = times > times[0] + cut / 30 + JITTER_S + 0.002
        files[f"{cut}.csv"] = plain_csv(person(times) + 40 * later[:, None, None], time=times)
    prepare(files, **stated)
    positions = stored(cache, "clips")
    ends = {window["frame"] for window in Windows(cache, "clips", "train+val+test") if window["clip"] == "whole"} & {
        *cuts
    }
    assert ends
    for cut in ends:
        whole, changed = (positions["joints", clip, "positions"] for clip in ("whole", str(cut)))
        assert_array_equal(whole[: cut + 1], changed[: cut + 1])
        assert (whole[cut + 3 :] != changed[cut + 3 :]).all()


def test_prepare_says_what_a_rate_above_the_files_costs(prepare, stated):
    times = np.arange(75) / 25
    assert "With fps = 25 all of their samples count" in prepare(
        {"a.csv": plain_csv(person(times), time=times)}, **stated
    )
