"""The shipped weights on a synthetic walk, as different trackers would give it."""

import made
import numpy as np
import pytest
from bodies import striding
from made import JOINTS

from posecast.forecast import Forecaster
from posecast.forecast.recording import forecast_file

TIMES, AHEAD = np.arange(60) / 30, np.arange(1, 31) / 30
SAME, TURN = np.eye(3), np.array([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])


def errors(times=TIMES, axes=SAME, lost=0.0, joints=JOINTS, names=None):
    """Return each joint's mean error over the pushes of the last second, which must all be answered."""
    chosen, random = [JOINTS.index(joint) for joint in joints], np.random.default_rng(0)
    stream, found = Forecaster.pretrained(names or joints).stream(), []
    for time, pose in zip(times, striding(times)[:, chosen] @ axes, strict=True):
        pose[random.random(len(pose)) < lost] = np.nan
        future = stream.push(pose, time=1.8e9 + time)
        if time > 0.99:
            found.append(np.linalg.norm(future - striding(time + AHEAD)[:, chosen] @ axes, axis=-1))
    return np.mean(found, axis=(0, 1))


@pytest.fixture(scope="module")
def clean():
    return errors()


@pytest.mark.parametrize("axes", [TURN, np.eye(3)[[0, 2, 1]] * [1, -1, 1], np.diag([1, 1, -1]), np.eye(3)[[0, 2, 1]]])
def test_turned_z_up_and_left_handed_poses_get_the_same_error(clean, axes):
    assert errors(axes=axes).mean() == pytest.approx(clean.mean(), rel=0.02)


def test_15_fps_with_jitter_and_lost_joints_cost_little(clean):
    jittered = TIMES[::2] + np.random.default_rng(0).uniform(-0.005, 0.005, 30)
    assert errors(jittered).mean() < 1.05 * clean.mean()
    assert errors(lost=0.02).mean() < 1.05 * clean.mean()


def test_a_vr_set_is_forecast_nearly_as_well_as_within_a_whole_body(clean):
    joints = ["head", "spine_base", "left_wrist", "right_wrist", "left_ankle", "right_ankle"]
    names = ["HMD", "Waist", "LeftController", "RightController", "LeftFoot", "RightFoot"]
    assert errors(joints=joints, names=names).mean() < 1.5 * clean[[JOINTS.index(joint) for joint in joints]].mean()


def test_a_file_keeps_the_joints_that_are_often_lost(tmp_path):
    poses = striding(TIMES) / 1000
    poses[::10, JOINTS.index("left_wrist")] = np.nan
    made.write(tmp_path, {"take.csv": made.csv_text(poses)})
    forecasts = forecast_file("pretrained", tmp_path / "take.csv", recorded_fps=30)
    assert forecasts.futures.shape == (49, 30, 25, 3) and np.isfinite(forecasts.futures).all()
