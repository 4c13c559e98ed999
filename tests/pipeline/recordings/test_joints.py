"""Finding a person's joints among what a file holds."""

import numpy as np
import pytest
from formats import JOINTS, WRITERS, bones, bvh, c3d, motive_csv, npy, person, plain_csv, rows
from made import walk
from numpy.testing import assert_allclose

from posecast.core.errors import PosecastError
from posecast.motion.known import known_joints

POSES = person(np.arange(90) / 30)
MARKERS = [f"M{letter}" for letter in "abcdefghijkl"]
CLOUD = np.concatenate([POSES, POSES + 30], axis=1)


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_fits_a_stated_skeleton(convert, stated, form):
    suffix, write = WRITERS[form]
    assert_allclose(convert({f"a{suffix}": write(POSES)}, **stated)[1]["positions"], POSES, atol=1e-3)


def test_kinects_own_names_and_order_need_no_description(convert):
    own = ["".join(map(str.title, name.split("_"))) for name in known_joints("kinect")]
    names = [n[4:] + "Left" if "Left" in n else n[5:] + "Right" if "Right" in n else n for n in own]
    text = b"Recorder : demo\n\n" + plain_csv(walk()[:, ::-1], names[::-1], TimeSpan=np.arange(50) * 100 / 3)
    dataset, parsed = convert({"a.csv": text})
    assert (len(dataset.kept.joints), len(dataset.kept.scales), dataset.up) == (22, 3, "y")
    assert_allclose(parsed["positions"], walk() * 1000, atol=1e-3)


def test_a_file_without_a_header_needs_its_columns_and_tracking_state_0_is_lost(convert):
    states = np.full((50, 25, 1), 2)
    states[7, 3], states[8, 3] = 0, 1
    files = {"a.csv": rows(np.c_[1e9 + 333_333 * np.arange(50), np.dstack([walk(), states]).reshape(50, -1)]).encode()}
    with pytest.raises(PosecastError, match=r'(?s)columns = \["time", .*skeleton = "kinect"'):
        convert(files)
    _, parsed = convert(files, skeleton="kinect", columns=["time", ["x", "y", "z", "confidence"]])
    assert np.argwhere(np.isnan(parsed["positions"][..., 0])).tolist() == [[7, 3]]


def test_markers_lose_props_and_unlabelled_points_and_are_centred_on_their_mean(convert):
    names = [*(f"Ann:{marker}" for marker in MARKERS), "box:a", "box:b", "*14", "Ann:LKneeAngles"]
    content = c3d(np.concatenate([CLOUD, POSES[:, :4] + 900], axis=1), joints=names, ANGLES=names[-1:])
    dataset, parsed = convert({"a.c3d": content})
    assert dataset.recorded.joints == [*MARKERS, "marker_mean"]
    assert_allclose(parsed["positions"][:, -1], CLOUD.mean(axis=1), atol=1e-3)
    assert "box:a, box:b" in dataset.notes([])[0]
    assert "no bones are drawn" in dataset.notes([])[-1]
    assert convert({"a.c3d": content}, root="Ma")[0].recorded.joints == MARKERS


def test_clusters_on_limbs_are_one_body_and_whole_subjects_are_two(convert):
    clusters = [f"{limb}:Marker{n}" for limb in ("Thigh", "Shank", "Foot") for n in range(4)]
    assert convert({"a.c3d": c3d(CLOUD, joints=clusters)})[0].recorded.joints[:-1] == clusters
    ball = {("Rigid Body", "Ball"): POSES[:, 0]}
    dataset, parsed = convert({"a.csv": motive_csv(bones(POSES) | ball | bones(POSES + 900, subject="Bo"))})
    assert dataset.recorded.joints == JOINTS
    assert_allclose(parsed["positions"][parsed["body"] == 1], POSES + 900, atol=1e-3)


@pytest.mark.parametrize("hips", ["mixamorig:Hips", "Becken"])
def test_a_dummy_above_the_hips_and_end_sites_are_no_joints(convert, hips):
    tree = [("top", 0, (0, 0, 0), "xyz"), (hips, 1, (0, 0, 0), "xyz"), ("still", 2, (0, 0, 0), "")]
    tree += [("Head", 3, (0, 70, 0), ""), ("", 4, (0, 9, 0), "")]
    files = {"a.bvh": bvh(tree, np.c_[np.zeros((90, 3)), POSES[:, 0] / 10])}
    dataset, parsed = convert(files, units="cm")
    assert (dataset.recorded.root, dataset.recorded.parents) == (hips.rpartition(":")[2], [-1, 0, 1])
    assert_allclose(parsed["positions"][:, 2], POSES[:, 1], atol=1e-3)
    assert convert(files, units="cm", joints=[hips, "Head_End"])[0].recorded.parents == [-1, 0]


def test_a_computed_joint_at_the_origin_is_not_lost(convert):
    poses = POSES - POSES[0, 0]
    assert_allclose(convert({"a.bvh": WRITERS["bvh"][1](poses)}, units="mm")[1]["positions"], poses, atol=1e-3)


def test_joints_that_would_cost_most_windows_are_left_out_unless_they_are_stated(convert):
    poses = POSES.copy()
    poses[::20, 2], poses[:, 3], poses[0, 4] = np.nan, np.nan, np.nan
    dataset, _ = convert({"a.csv": plain_csv(poses)}, fps=30)
    assert dataset.recorded.joints == ["hips", "head", "left_foot", "right_foot"]
    assert "lost too often: left_hand, right_hand" in dataset.notes([])[0]
    assert convert({"a.csv": plain_csv(poses)}, fps=30, joints=JOINTS)[0].recorded.joints == JOINTS


def test_joints_are_picked_from_a_wider_array(convert):
    wide, chosen = np.random.default_rng(0).uniform(100, 900, (50, 543, 3)), ["nose", "left_hip", "right_hip"]
    keys = {"units": "mm", "fps": 30}
    _, parsed = convert({"a.npy": npy(wide)}, skeleton="mediapipe", joints=chosen, **keys)
    assert_allclose(parsed["positions"][:, :3], wide[:, [0, 23, 24]])
    assert_allclose(parsed["positions"][:, 3], wide[:, 23:25].mean(axis=1))
    _, parsed = convert({"a.npy": npy(wide)}, joints=["hips", "head"], indices=[500, 2], **keys)
    assert_allclose(parsed["positions"], wide[:, [500, 2]])
    with pytest.raises(PosecastError, match=r"has 543 joints, and clips\.toml names 25"):
        convert({"a.npy": npy(wide)}, skeleton="kinect", **keys)


def test_numbered_columns_are_taken_in_the_order_of_their_numbers(convert, stated):
    numbers = [10, 2, 3, 4, 5, 1]
    _, parsed = convert({"a.csv": plain_csv(POSES, numbers, "{axis}{joint}")}, **stated)
    assert_allclose(parsed["positions"], POSES[:, np.argsort(numbers)])
