"""The stream and the conversions around a network. The network repeats the last step, so answers are known by hand."""

import numpy as np
import pytest
import torch
from bodies import STANDING
from made import JOINTS

from posecast.core.errors import InputError, SettingsError
from posecast.forecast import Forecaster
from posecast.forecast.networks import Pretrained
from posecast.motion.known import build_skeleton, known_joints

WRIST, LEGS = JOINTS.index("left_wrist"), [n for n, j in enumerate(JOINTS) if j.endswith(("knee", "ankle", "foot"))]


def at(time):
    """The pose of someone who glides at 1.2 m/s."""
    return STANDING + np.multiply.outer(time, [1200, 0, 0])[..., None, :]


def ahead(time, fps=30):
    return at(time + np.arange(1, fps + 1) / fps)


class LastStep:
    observed, future = 12, 30

    def predict(self, observed):
        assert np.isfinite(observed).all() and observed.dtype == np.float32
        self.seen = observed
        return observed[:, -1:] + np.diff(observed[:, -2:], axis=1) * np.arange(1, 31, dtype="f4")[:, None, None]

    def radius(self, observed, future, coverage):
        return np.linalg.norm(future - observed[:, -1:], axis=-1)


@pytest.fixture(autouse=True)
def network(monkeypatch):
    network = LastStep()

    def load(self, skeleton, up):
        network.skeleton, network.up = skeleton, up
        return network

    monkeypatch.setattr(Pretrained, "_load", load)
    return network


def started(frames=12, stamped=False, **keywords):
    stream = Forecaster.pretrained(**keywords).stream()
    for frame in range(frames):
        stream.push(at(frame / 30), time=frame / 30 if stamped else None)
    return stream


def test_inputs_and_outputs_are_not_shared():
    stream, reused = Forecaster.pretrained().stream(), torch.empty(25, 3)
    for frame in range(12):
        future = stream.push(reused.copy_(torch.tensor(at(frame / 30))))
    np.testing.assert_allclose(future, ahead(11 / 30), atol=0.01)
    future += 1000
    stream.latest.radius()[:] = 0
    np.testing.assert_allclose(stream.latest.radius()[:, 0], 40 * np.arange(1, 31), atol=0.01)
    lost = at(12 / 30).astype(np.float32)
    lost[WRIST] = 0
    assert stream.push(lost) is not None and not lost[WRIST].any()


@pytest.mark.parametrize("rate", [5, 15, 30, 100, 240])
def test_time_stamps_may_come_at_any_and_an_uneven_rate(network, rate):
    times = (np.arange(2 * rate) + np.random.default_rng(0).uniform(-0.3, 0.3, 2 * rate)) / rate
    stream = Forecaster.pretrained().stream()
    for time in times:
        future = stream.push(at(time), time=1.7e9 + time)
        assert (future is None) == (stream.reason is not None) == (time - times[0] < 11 / 30)
    np.testing.assert_allclose(network.seen[0], at(times[-1] + np.arange(-11, 1) / 30), atol=0.01)
    np.testing.assert_allclose(future, ahead(times[-1]), atol=0.1)


@pytest.mark.parametrize("stamps_are_true", [True, False])
def test_slow_poses_follow_a_curve_whether_the_samples_or_only_their_stamps_are_uneven(network, stamps_are_true):
    stamps = np.arange(15) / 15 + np.random.default_rng(0).uniform(-0.005, 0.005, 15)
    times, stream = stamps if stamps_are_true else np.arange(15) / 15, Forecaster.pretrained().stream()
    for time, stamp in zip(times, stamps, strict=True):
        stream.push(at(time + time**2 / 4), time=stamp)
    seen = times[-1] + np.arange(-1, 1) / 30
    np.testing.assert_allclose(network.seen[0, -2:], at(seen + seen**2 / 4), atol=0.15 if stamps_are_true else 0.6)


@pytest.mark.parametrize(("fps", "observed"), [(15, 7), (25, 11), (29.97, 12), (100, 38)])
def test_the_callers_rate_and_units(fps, observed):
    model, rate = Forecaster.pretrained(fps=fps, units="m"), round(fps)
    assert (model.observed, model.future, model.fps) == (observed, rate, fps)
    poses, stream = at(np.arange(1 - observed, 1) / rate) / 1000, model.stream()
    forecast, pushed = model.forecast(poses), [stream.push(pose) for pose in poses]
    np.testing.assert_allclose([forecast.future, pushed[-1]], [ahead(0, rate) / 1000] * 2, atol=1e-4)
    np.testing.assert_allclose(forecast.radius()[3:, 3], 1.2 * np.arange(4, rate + 1) / rate, atol=1e-4)
    assert pushed[-2] is None


def test_up_is_found_from_the_body_unless_it_is_given(network):
    poses = at(np.arange(12) / 30)[..., [0, 2, 1]]
    Forecaster.pretrained().predict(poses)
    assert network.up == "z"
    Forecaster.pretrained(up="-x").predict(poses)
    assert network.up == "-x"


@pytest.mark.parametrize("mark", [np.nan, 0])
def test_short_losses_are_bridged_from_the_past(network, mark):
    stream, random = Forecaster.pretrained().stream(), np.random.default_rng(0)
    for frame in range(100):
        pose = at(frame / 30)
        pose[random.random(25) < 0.1] = mark
        pose[[0, WRIST]] = mark if 40 <= frame < 46 else pose[[0, WRIST]]
        future = stream.push(pose)
        if frame >= 11:
            np.testing.assert_allclose(future, ahead(frame / 30), atol=0.5)


def test_a_lost_joint_keeps_its_own_speed_and_is_interpolated_once_it_is_back(network):
    stream = Forecaster.pretrained().stream()
    for frame, lift in enumerate([*range(0, 120, 10), np.nan, 150]):
        pose = at(frame / 30)
        pose[WRIST, 1] += lift
        stream.push(pose)
        if frame == 12:
            assert network.seen[0, -1, WRIST, 1] == pytest.approx(870 + 120, abs=0.1)
    assert network.seen[0, -3:, WRIST, 1] == pytest.approx(870 + np.array([110, 130, 150]))


def test_joints_that_stay_lost_are_carried_along_with_a_wider_radius(network):
    stream = Forecaster.pretrained().stream()
    for frame in range(40):
        pose = at(frame / 30)
        pose[LEGS] = np.nan
        pose[WRIST] *= frame < 20
        future = stream.push(pose)
        assert (future is None) == (frame < 11)
    assert len(network.skeleton.joints) == 18 and "left_wrist" not in network.skeleton.joints
    np.testing.assert_allclose(np.delete(future, LEGS, 1), np.delete(ahead(39 / 30), LEGS, 1), atol=0.1)
    np.testing.assert_allclose(future[:, JOINTS.index("left_foot")], future[:, JOINTS.index("left_hip")], atol=0.1)
    assert stream.latest.radius()[0, [0, WRIST, LEGS[0]]] == pytest.approx([40, 540.4, 1040], abs=0.1)
    np.testing.assert_allclose(stream.push(at(40 / 30)), ahead(40 / 30), atol=0.1)


def test_predict_bridges_each_window_of_a_batch():
    windows = np.array([at(np.arange(-11, 1) / 30)] * 3)
    windows[0, -2:, WRIST], windows[1, :, LEGS], windows[2, 5] = 0, np.nan, np.nan
    forecast = Forecaster.pretrained().forecast(windows)
    np.testing.assert_allclose(np.delete(forecast.future, LEGS, 2), [np.delete(ahead(0), LEGS, 1)] * 3, atol=0.1)
    assert forecast.radius()[:, 0, LEGS[0]] == pytest.approx([40, 1040, 40], abs=0.1)


def test_a_skeleton_with_no_pelvis_gets_one_and_goes_on_without_a_hip(network):
    same = {"nose": "head"} | {f"{side}_{part}": "head" for side in ("left", "right") for part in ("eye", "ear")}
    coco = [JOINTS.index(same.get(joint, joint)) for joint in known_joints("coco")]
    model = Forecaster.pretrained("coco")
    assert model.joints == known_joints("coco")
    stream = model.stream()
    for frame in range(30):
        pose = at(frame / 30)[coco]
        pose[11] *= frame < 12
        future = stream.push(pose)
        if frame == 11:
            assert network.skeleton == build_skeleton("coco") and network.seen[0, 0, -1].tolist() == [0, 900, 3000]
    np.testing.assert_allclose(future, ahead(29 / 30)[:, coco], atol=0.1)


@pytest.mark.parametrize(
    ("pose", "time", "reason"),
    [
        (np.add(at(0.4), [600, 0, 0]), 0.4, "jumped by 640 mm"),
        (np.add(at(0.4), [0, 0, 400]), 0.4, "another person"),
        ((at(0.4) - at(0.4)[0]) * 0.88 + at(0.4)[0], 0.4, "bones changed in length by 13%"),
        ((at(0.4) - at(0.4)[0]) * [0.7, 1.07, 1] + at(0.4)[0], 0.4, "bones changed"),
        (at(1.4), 1.4, "1.03 s passed"),
        (at(0.4), 0.1, "the time went back"),
        (at(0.4), None, "whether poses have a time"),
    ],
)
def test_another_person_or_a_gap_starts_the_history_again(pose, time, reason):
    stream = started(stamped=True)
    assert stream.reason is None
    assert stream.push(pose, time=time) is None and stream.latest is None and reason in stream.reason
    later = [stream.push(pose, time=time and time + frame / 30) for frame in range(1, 12)]
    assert later[-2] is None
    np.testing.assert_allclose(later[-1], [pose] * 30, atol=0.01)


def test_noise_and_a_glitch_in_one_limb_are_no_other_person():
    stream, random = started(), np.random.default_rng(0)
    for frame in range(12, 300):
        pose = at(frame / 30) + random.normal(0, 0.05 * frame, (25, 3))
        pose[LEGS[:3]] += 300 * (frame % 20 == 0)
        assert stream.push(pose) is not None, stream.reason


def test_a_tracker_that_keeps_resizing_the_body_is_given_more_room():
    stream = started(0)
    answered = [stream.push((STANDING - STANDING[0]) * size) is not None for size in [1, 1.05] * 6 + [1.16, 1.05, 0.85]]
    assert answered[-3:] == [True, True, False]


def test_lying_down_does_not_change_the_up_axis_that_a_stream_has_found(network):
    stream = started(90)
    for _ in range(50):
        stream.push(STANDING[:, [1, 0, 2]])
    assert network.up == "y" and stream.reason is None


def test_with_time_stamps_a_pose_may_be_left_out_or_come_twice():
    stream = started(stamped=True)
    assert stream.push(None, time=12 / 30) is None and stream.reason == "nobody is tracked"
    np.testing.assert_allclose(stream.push(at(13 / 30), time=13 / 30), ahead(13 / 30), atol=0.1)
    assert stream.push(at(13 / 30), time=13 / 30) is None and "pushed before" in stream.reason
    assert stream.push(at(14 / 30), time=14 / 30) is not None
    stream.reset()
    assert stream.push(at(0.5), time=0.5) is None and stream.reason.endswith("the stream was reset")


def test_wrong_keywords_and_units_are_refused():
    for keywords in ({"fps": 0}, {"fps": "30"}, {"units": "yards"}, {"up": "north"}, {"joints": "kinetic"}):
        with pytest.raises(SettingsError):
            Forecaster.pretrained(**keywords)
        with pytest.raises(SettingsError):
            Forecaster.load("pretrained", **keywords)
    with pytest.raises(InputError, match=r'must be in metres, and these look like millimetres.*units="mm"'):
        started(units="m")
    with pytest.raises(InputError, match="finite number of seconds"):
        started().push(STANDING, time=np.nan)
