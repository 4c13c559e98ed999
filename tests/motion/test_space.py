from itertools import product

import numpy as np
import pytest

from posecast.core.errors import SettingsError
from posecast.motion.axes import UP_AXES, across_axis, find_up, rotate, rotation, up_vector
from posecast.motion.known import build_skeleton
from posecast.motion.missing import missing_joints
from posecast.motion.units import guess_units, mm_per_unit, unit_name

SKELETON = build_skeleton(["hips", "head", "left_hand", "right_hand", "left_foot", "right_foot"])
STANDING = np.array([[0, 950, 0], [0, 1600, 0], [300, 1000, 50], [-300, 1000, 50], [120, 50, 0], [-120, 50, 0]], float)
POSES = np.stack([STANDING + np.array([10 * frame, 0, 3000]) for frame in range(10)])


def test_rotations_are_proper_and_take_up_to_up():
    for source, target in product(UP_AXES, repeat=2):
        matrix = rotation(source, target)
        assert np.linalg.det(matrix) == pytest.approx(1) and (matrix @ up_vector(source) == up_vector(target)).all()
        assert (rotation(target, source) == matrix.T).all()
    assert rotate(np.array([1.0, 2, 3]), "z", "y").tolist() == [1, 3, -2]
    with pytest.raises(SettingsError, match="up must be one of"):
        rotation("down", "y")


@pytest.mark.parametrize("up", UP_AXES)
def test_up_is_found_from_a_standing_body(up):
    poses = rotate(POSES.copy(), "y", up)
    poses[::2, 4] = np.nan
    assert find_up(poses, SKELETON) == up
    assert across_axis(poses, SKELETON, up) == (1 if "x" in up else 0)


def test_up_is_unclear_for_someone_lying_down_or_under_a_tilted_camera():
    lying = STANDING[None, :, [0, 2, 1]] + [0, 100, 2000]
    tilted = POSES @ np.array([[1, 0, 0], [0, 0.7071, 0.7071], [0, -0.7071, 0.7071]])
    assert [find_up(poses, SKELETON) for poses in (lying, tilted, POSES * np.nan)] == [None] * 3
    unnamed = build_skeleton(list("abcdef"))
    assert find_up(POSES, unnamed) is None and find_up(POSES, unnamed, head="b", foot="e") == "y"


def test_units():
    assert [mm_per_unit(units) for units in ("m", "Metres", "inches", 56.444, "2.5")] == [1000, 1000, 25.4, 56.444, 2.5]
    assert (unit_name(25.4), unit_name(56.444)) == ("in", "56.444 mm")
    assert [guess_units(POSES / mm, SKELETON) for mm in (1, 10, 25.4, 1000, 56.4)] == ["mm", "cm", "in", "m", None]
    for wrong in ("yards", 0, -1, float("nan"), True):
        with pytest.raises(SettingsError, match="units must be"):
            mm_per_unit(wrong)


def test_only_a_root_in_the_middle_of_its_body_may_be_at_zero():
    relative = POSES - POSES[:, :1]
    assert not missing_joints(relative, 0).any() and missing_joints(relative)[:, 0].all()
    far = POSES.copy()
    far[:, 0] = 0
    assert missing_joints(far, 0).tolist() == [[True] + [False] * 5] * 10
    assert not missing_joints(POSES - POSES[-1, 0], 0).any()
    once = POSES - [0, 0, 2990]  # the person stands at the origin of the room
    once[3, 0], once[4, 2], once[5, 1, 0], once[6, 1, 1] = 0, 0, np.nan, 3.4e38
    assert np.argwhere(missing_joints(once, 0)).tolist() == [[3, 0], [4, 2], [5, 1], [6, 1]]
    assert missing_joints(0 * POSES, 0).all()
