from itertools import permutations

import numpy as np
import pytest
from formats import bvh
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from posecast.pipeline.sources.raw import DamagedInputError

ARM = [("hips", 0, (9, 9, 9), "xyzZXY"), ("elbow", 1, (0, 10, 0), "ZXY"), ("", 2, (5, 0, 0), "")]


def test_positions_by_hand(read):
    motion = [[1, 2, 3, 0, 0, 0, 0, 0, 0], [1, 2, 3, 90, 0, 0, 0, 0, 0], [0, 0, 0, 90, 90, 0, 0, 0, 90]]
    recording = read(".bvh", bvh(ARM, motion))
    expected = [
        [[1, 2, 3], [1, 12, 3], [6, 12, 3]],  # the root's channels take the place of its offset
        [[1, 2, 3], [-9, 2, 3], [-9, 7, 3]],
        [[0, 0, 0], [0, 0, 10], [-5, 0, 10]],
    ]
    assert_allclose(recording.positions, expected, atol=1e-9)
    assert (recording.joints, recording.parents) == (["hips", "elbow", "elbow_End"], [-1, 0, 1])
    assert (recording.rate, recording.mm_per_unit) == (30, None)


def test_position_channels_below_the_root_are_turned_by_the_parent(read):
    tree = [("dummy", 0, (0, 0, 0), "Y"), ("hips", 1, (0, 90, 0), "Zzyx"), ("head", 2, (0, 60, 0), "xyz")]
    recording = read(".bvh", bvh(tree, [[0, 0, 450, 95, 7, 0, 0, 0], [90, 90, 450, 95, 7, 0, 0, 0]]))
    expected = [[[7, 95, 450], [7, 155, 450]], [[450, 95, -7], [450, 95, 53]]]  # zeros throughout leave the offset
    assert_allclose(recording.positions[:, 1:], expected, atol=1e-9)


def test_scale_channels_stretch_the_bones_below(read):
    text = bvh(ARM, [[0, 0, 0, 90, 0, 0, 1, 3, 1]]).replace(
        b"3 Zrotation Xrotation Yrotation", b"3 Zscale Xscale Yscale"
    )
    assert_allclose(read(".bvh", text).positions[0, 2], [-10, 15, 0], atol=1e-9)


@pytest.mark.parametrize("order", [*map("".join, permutations("XYZ"))])
def test_every_rotation_order_agrees_with_scipy(read, order):
    angles = np.random.default_rng(0).uniform(-180, 180, (4, 6)).round(3)
    tree = [("a", 0, (0, 0, 0), order), ("b", 1, (1, 2, 3), order[::-1]), ("", 2, (4, 5, 6), "")]
    first = Rotation.from_euler(order, angles[:, :3], degrees=True)
    second = Rotation.from_euler(order[::-1], angles[:, 3:], degrees=True)
    expected = first.apply([1, 2, 3]) + (first * second).apply([4, 5, 6])
    assert_allclose(read(".bvh", bvh(tree, angles)).positions[:, 2], expected, atol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n") + "\r\n\x1a",
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.replace(" ", "\t").replace("\n", " \n\t"),
        lambda text: text.replace("\n{", " {").replace("End Site", "End site"),
        lambda text: text.replace("Frames: 3", "Frames:4"),
    ],
)
def test_as_tools_write_it(read, change):
    text = bvh(ARM, np.arange(27).reshape(3, 9)).decode()
    assert_allclose(read(".bvh", change(text)).positions, read(".bvh", text).positions)


def test_names_keep_spaces_and_prefixes(read):
    tree = [("Bip01 Pelvis", 0, (0, 0, 0), "xyz"), ("rig:Bip01 L Thigh", 1, (1, 0, 0), "")]
    assert read(".bvh", bvh(tree, [[1, 2, 3]])).joints == ["Bip01 Pelvis", "rig:Bip01 L Thigh"]


@pytest.mark.parametrize(
    ("frame_time", "rate"),
    [(".0083333", 120), ("0.033", 30), ("0.017", 60), ("0.0166", 60), ("0.008", 125), ("4e-2", 25), ("0", None)],
)
def test_rounded_frame_times(read, frame_time, rate):
    assert read(".bvh", bvh(ARM, np.ones((1, 9)), frame_time)).rate == rate


def test_only_an_added_t_pose_is_marked_missing(read):
    tree = [(f"j{n}", n, (0, 10, 0), "ZXY") for n in range(5)]
    bending = np.arange(12)[:, None] * np.ones(15)
    assert not np.isnan(read(".bvh", bvh(tree, bending)).positions).any()
    bending[1:] += 30
    assert np.isnan(read(".bvh", bvh(tree, bending)).positions[:, 0, 0]).tolist() == [True] + [False] * 11


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Frames: 3", "Frames: 30", "states 30 frames of 9 channels, and holds 3"),
        ("Frames: 3", "Frames: 99999999", "over the limit"),
        ("OFFSET 0 10 0", "OFFSET 0 ten 0", "line 8: cannot read"),
        ("CHANNELS 3", "CHANNELS 4", "lists 3 known channels"),
        ("}\nMOTION", "MOTION", "'hips' lacks its OFFSET or its closing brace"),
        (" 26", "", "not rows of 9 numbers"),
    ],
)
def test_damage_is_named(read, old, new, message):
    with pytest.raises(DamagedInputError, match=message):
        read(".bvh", bvh(ARM, np.arange(27).reshape(3, 9)).decode().replace(old, new))
