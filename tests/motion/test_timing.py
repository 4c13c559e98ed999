import numpy as np
import pytest

from posecast.motion.timing import JITTER_S, default_fps, plan_frames, same_rate, sample_rate


def swing(times):
    """A hand that swings 400 mm each way, 1.5 times a second, while the person walks."""
    return np.stack([400 * np.sin(3 * np.pi * times), 1400 * times, 0 * times], axis=-1)


@pytest.mark.parametrize("rate", [30, 60, 100, 120, 250, 360])
def test_the_same_motion_at_any_faster_rate_gives_the_same_poses(rate):
    times = np.arange(4 * rate + 1) / rate
    plan = plan_frames(times, 30)
    assert plan.frames.tolist() == list(range(121)) and not plan.looks_ahead.any()
    assert np.abs(plan.apply(swing(times)) - swing(plan.frames / 30)).max() < 1


@pytest.mark.parametrize("rate", [29.97, 30])
def test_jitter_and_ntsc_rates_leave_samples_as_they_are(rate):
    random = np.random.default_rng(0)
    times = 1.7e9 + np.arange(3000) / rate + random.uniform(-0.003, 0.003, 3000)
    values = random.normal(size=(3000, 2, 3)).astype(np.float32)
    plan = plan_frames(times, 30)
    assert sample_rate(times) == 30 and same_rate(rate, 30) and not same_rate(25, 30)
    assert np.array_equal(plan.apply(values), values) and np.array_equal(plan.times, times)


def test_a_slower_recording_has_every_pose_at_its_true_time():
    times = np.round(np.arange(16) / 15, 4)
    plan = plan_frames(times, 30)
    assert plan.apply(np.arange(16.0)) == pytest.approx(np.arange(31) / 2)
    assert plan.looks_ahead.tolist() == [frame % 2 == 1 for frame in range(31)]
    assert (default_fps([15, 120]), default_fps([29.97, 100]), default_fps([])) == (15, 30, 30)


@pytest.mark.parametrize("rate", [15, 30, 100, 120])
def test_a_hole_is_a_gap(rate):
    times = np.arange(3 * rate + 1) / rate
    times = times[(times <= 1) | (times >= 2)]
    assert plan_frames(times, 30).frames.tolist() == [*range(31), *range(60, 91)]


def test_a_long_hole_costs_no_memory_and_one_sample_is_one_frame():
    assert plan_frames(np.array([0, 1, 2, 3e10, 3e10 + 1]) / 30, 30).frames.tolist() == [0, 1, 2, 3e10, 3e10 + 1]
    assert plan_frames(np.array([5.0]), 30).frames.tolist() == [0]


def test_a_lost_joint_spoils_only_the_frames_that_use_it():
    values = np.arange(13.0)
    values[[3, 8]] = np.nan
    assert np.isnan(plan_frames(np.arange(13) / 120, 30).apply(values)).tolist() == [False, False, True, False]


@pytest.mark.parametrize("seed", range(40))
def test_no_observed_pose_depends_on_the_future(seed):
    """Whatever the samples after an observation's end are, its poses stay the same."""
    random = np.random.default_rng(seed)
    rate = random.choice([7, 12, 15, 24, 25, 30, 31, 50, 60, 100, 120, 144, 360])
    times = (np.arange(3 * rate) + random.choice([0, 0.02, 0.3]) * random.uniform(-1, 1, 3 * rate)) / rate
    times = times[random.random(len(times)) > random.choice([0, 0.05])]
    values, plan = random.normal(size=len(times)), plan_frames(times, 30)
    ends = np.flatnonzero(~plan.looks_ahead)
    assert len(ends) >= 3
    for end in ends:
        changed = np.where(times > plan.times[end] + JITTER_S + 1e-5, np.nan, values)
        assert np.array_equal(plan.apply(changed)[: end + 1], plan.apply(values)[: end + 1])
