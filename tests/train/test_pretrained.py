"""The weights that ship: their rig, what they are invariant to, fine-tuning them, and their errors on real data."""

import made
import numpy as np
import pytest
import torch
from runs import prepare_people
from scipy.spatial.transform import Rotation

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError
from posecast.motion.known import build_skeleton
from posecast.motion.landmarks import LANDMARKS
from posecast.pipeline import prepare
from posecast.train import Run, evaluate, train
from posecast.train.configure import configure
from posecast.train.models.rig import make_rig, window_at
from posecast.train.network import load_network
from posecast.train.pretrained import load_pretrained, pretrained_run
from posecast.train.run import PRETRAINED

KINECT = build_skeleton("kinect")
UPPER_BODY = [joint for joint in made.JOINTS if not joint.endswith(("hip", "knee", "ankle", "foot"))]


def history(frames=12, fps=30):
    """(1, frames, 25, 3) in mm: a body that glides and waves its left hand, up to time 0."""
    times = np.arange(1 - frames, 1)[:, None] / fps
    poses = made.walk(1)[0] * 1000 + (times * (300, 0, 0))[:, None]
    for joint in ("left_wrist", "left_hand", "left_hand_tip", "left_thumb"):
        poses[:, made.JOINTS.index(joint)] += np.sin(4 * times) * (0, 120, 40)
    return poses[None].astype(np.float32)


def test_the_package_holds_at_most_5_mb_of_them_and_their_credit():
    assert sum(path.stat().st_size for path in PRETRAINED.iterdir()) <= 5_000_000
    assert "mocap.cs.cmu.edu" in (PRETRAINED / "CREDIT.txt").read_text()


def test_each_joint_moves_with_the_nearest_landmark_in_the_tree():
    rig = make_rig(KINECT, 30, "y", 12, 30)
    anchors = dict(zip(KINECT.joints, (LANDMARKS[n] for n in rig.anchors[0].argmax(axis=1)), strict=True))
    wanted = {"left_thumb": "left_wrist", "spine_mid": "pelvis", "neck": "neck", "right_foot": "right_toe"}
    assert {joint: anchors[joint] for joint in wanted} == wanted
    assert rig.landmarks[0].sum(axis=1).tolist() == [1] * 17
    np.testing.assert_array_equal(rig.past, np.eye(12))
    np.testing.assert_array_equal(rig.ahead, np.eye(30))


@pytest.mark.parametrize(("fps", "window"), [(15, (7, 15)), (25, (11, 25)), (29.97, (12, 30)), (120, (45, 120))])
def test_a_rig_keeps_the_times_of_any_rate(fps, window):
    assert window_at(fps) == window
    rig = make_rig(KINECT, fps, "y", *window)
    np.testing.assert_allclose(rig.past @ np.arange(1 - window[0], 1) / fps, np.arange(-11, 1) / 30, atol=1e-3)
    np.testing.assert_allclose(rig.ahead @ np.arange(1, 31) / 30, np.arange(1, window[1] + 1) / fps, atol=2e-3)


@pytest.mark.parametrize(("joints", "fps"), [(made.JOINTS, 30), (UPPER_BODY, 50)])
def test_the_graph_forecasts_as_the_weights_do_in_torch(joints, fps):
    skeleton = build_skeleton(joints)
    network, run = load_pretrained(skeleton, fps, "y"), pretrained_run(skeleton, fps, "y")
    observed = history(network.observed, fps)[:, :, [made.JOINTS.index(joint) for joint in joints]]
    future = network.predict(observed)
    np.testing.assert_allclose(future, load_network(run).predict(torch.from_numpy(observed)), atol=0.1)
    assert future[0, fps // 10 - 1, 0, 0] - observed[0, -1, 0, 0] == pytest.approx(30, abs=12)  # it glides on
    radius = network.radius(observed, future)
    assert radius.shape == future.shape[:-1]
    assert (radius[0, -1] > radius[0, 0]).all()


@pytest.mark.parametrize(
    ("matrix", "up"),
    [
        (Rotation.from_euler("y", 130, degrees=True).as_matrix(), "y"),
        (np.diag([1.0, 1, -1]), "y"),
        (np.eye(3)[[0, 2, 1]], "z"),
        (np.diag([-1.0, -1, 1]), "-y"),
        (0.6 * np.eye(3), "y"),
    ],
    ids=["turned", "left-handed", "z up and left-handed", "y down", "a child"],
)
def test_the_forecast_follows_the_place_heading_handedness_and_size_of_the_body(matrix, up):
    def moved(poses):
        return (poses @ matrix.T + (4000, -300, 700)).astype(np.float32)

    expected = moved(load_pretrained(KINECT, 30, "y").predict(history()))
    np.testing.assert_allclose(load_pretrained(KINECT, 30, up).predict(moved(history())), expected, atol=1)


def test_the_radius_does_not_depend_on_the_rate():
    radii = []
    for fps in (30, 120):
        network = load_pretrained(KINECT, fps, "y")
        observed = history(network.observed, fps)
        radii.append(network.radius(observed, network.predict(observed))[0, fps // 30 - 1 :: fps // 30])
    np.testing.assert_allclose(*radii, rtol=0.01)


def test_poses_that_they_cannot_read_are_refused_by_name():
    with pytest.raises(PosecastError, match="recognise only: head"):
        load_pretrained(build_skeleton(["base", "head", "gripper"], [-1, 0, 1]), 30, "y")
    with pytest.raises(PosecastError, match="which axis points up"):
        load_pretrained(KINECT, 30, None)


@pytest.mark.parametrize(
    ("given", "init"),
    [
        ({}, "pretrained"),
        ({"model": "joint-mixer", "dropout": 0.1, "future": 60}, "pretrained"),
        ({"init": "none"}, None),
        ({"width": 16}, None),
        ({"model": "simlpe"}, None),
        ({"observed": 30}, None),
    ],
)
def test_own_recordings_start_from_them_where_they_fit(people, given, init):
    assert configure(Manifest.open(people, "clips"), given).settings.init == init


def test_a_benchmark_starts_from_scratch_and_no_setting_is_ignored(ntu):
    manifest = Manifest.open(ntu, "ntu")
    assert configure(manifest, {}).settings.init is None
    for given in ({"width": 16}, {"observed": 50}):
        with pytest.raises(PosecastError, match="--init none"):
            configure(manifest, {"init": "pretrained"} | given)


def test_fine_tuning_begins_at_their_error_in_any_axes_and_lowers_it(tmp_path):
    cache = prepare_people(tmp_path, up="z")
    start = train(cache, "clips", tmp_path / "start", steps=1, learning_rate=0.0, observed=8)
    tuned = train(
        cache, "clips", tmp_path / "tuned", epochs=6, learning_rate=2e-4, observed=8, augment="none", dropout=0.0
    )
    assert tuned.init_weights == Run.open("pretrained").weights_id
    errors = [evaluate(cache, "clips", run, split="val") for run in (start, tuned)]
    assert errors[1]["mpjpe"] < errors[0]["mpjpe"] < 0.5 * errors[0]["zero_velocity"]["mpjpe"]


@pytest.mark.parametrize(("dataset", "folder", "highest"), [("ntu", "ntu", 102.3 / 118.378), ("pku", "pku1", 0.85)])
def test_their_error_and_radius_on_a_kinect(samples, tmp_path, dataset, folder, highest):
    prepare(tmp_path, dataset, [samples / folder], images=False)
    scores = evaluate(tmp_path, dataset, "pretrained", split="val")
    assert scores["mpjpe"] < highest * scores["zero_velocity"]["mpjpe"]
    assert 0.85 < scores["radius"]["covered"] < 0.95


def test_a_marker_moves_with_the_landmark_that_its_name_suggests():
    parts = "FHD BHD SHO UPA ELB FRM WRA WRB FIN ASI PSI THI KNE TIB ANK HEE TOE"
    markers = [side + part for side in "LR" for part in parts.split()]
    skeleton = build_skeleton(markers)
    anchors = make_rig(skeleton, 30, "z", 12, 30).anchors[0].argmax(axis=1)
    assert [LANDMARKS[anchors[skeleton.index(marker)]] for marker in ("LFIN", "RHEE")] == ["left_wrist", "right_ankle"]
