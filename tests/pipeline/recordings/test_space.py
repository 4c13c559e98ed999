"""Units, axes and 2D joints."""

import numpy as np
import pytest
from formats import STANDING, bvh_of, c3d, person, plain_csv, trc, z_up
from numpy.testing import assert_allclose

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError
from posecast.pipeline.inspect import preview

POSES = person(np.arange(90) / 30)
UPRIGHT = {f"{name}.csv": plain_csv(POSES + 1 + n) for n, name in enumerate("ab")}


@pytest.mark.parametrize(("units", "mm"), [("in", 25.4), ("cm", 10), (56.444, 56.444)])
def test_units_by_name_or_number(convert, stated, units, mm):
    _, parsed = convert({"a.csv": plain_csv(POSES / mm)}, **stated | {"units": units})
    assert_allclose(parsed["positions"], POSES, atol=1e-3)


def test_only_metres_and_millimetres_of_a_tracker_are_evident(convert):
    assert_allclose(convert({"a.csv": plain_csv(POSES / 1000)}, fps=30)[1]["positions"], POSES, atol=1e-3)
    for files in ({"a.csv": plain_csv(POSES / 10)}, {"a.bvh": bvh_of(POSES / 1000)}):
        with pytest.raises(PosecastError, match=r'does not state its units.* units = "c?m"'):
            convert(files, fps=30)


@pytest.mark.parametrize(("in_file", "in_toml"), [("mm", "cm"), ("m", "mm")])
def test_contradicting_units_are_named_and_the_files_count_unless_impossible(convert, in_file, in_toml):
    dataset, parsed = convert({"a.trc": trc(POSES, units=in_file)}, units=in_toml)
    assert_allclose(parsed["positions"], POSES, atol=1e-3)
    assert f"its units as {in_file}, and clips.toml as {in_toml}: it is read in mm" in dataset.notes([])[0]


def test_image_landmarks_are_refused(prepare, convert, stated):
    in_picture = (POSES - (0, 0, 3000)) * (1, -1, 1) / 2000 + (0.4, 0.95, 0)
    assert "world landmarks" in prepare({"a.csv": plain_csv(in_picture)}, status=1, **stated | {"units": "m"})
    with pytest.raises(PosecastError, match="world landmarks"):
        convert({"a.csv": plain_csv(in_picture * 1080)}, fps=30)
    world = (POSES - POSES[:, :1]) * (1, -1, -1) / 1000
    assert convert({"a.csv": plain_csv(world)}, fps=30)[0].up == "-y"


def test_a_clip_in_other_axes_is_turned_and_named(convert, stated):
    dataset, *_, turned = convert(UPRIGHT | {"c.csv": plain_csv(z_up(POSES))}, **stated)
    assert dataset.up == "y"
    assert_allclose(turned["positions"], POSES, atol=1e-3)
    assert "c.csv (z)" in dataset.notes([])[0]


def test_someone_who_lies_on_the_floor_is_not_turned(convert, stated):
    lying = np.tile(z_up(STANDING) + np.array([0, 100, 700]), (50, 1, 1))
    assert_allclose(convert(UPRIGHT | {"c.csv": plain_csv(lying)}, **stated)[-1]["positions"], lying)


def test_someone_who_may_lie_on_a_bed_is_refused_by_name_until_up_is_stated(convert, stated):
    lying = np.tile(z_up(STANDING) + np.array([0, 700, 700]), (50, 1, 1))
    with pytest.raises(PosecastError, match=r'c\.csv: its body lies along z.* up = "y"'):
        convert(UPRIGHT | {"c.csv": plain_csv(lying)}, **stated)
    assert_allclose(convert(UPRIGHT | {"c.csv": plain_csv(lying)}, **stated, up="y")[-1]["positions"], lying)


def test_markers_stand_on_the_floor_whatever_the_file_says_of_the_screen(convert):
    assert convert({"a.c3d": c3d(z_up(POSES), joints=list("abcdef"), Y_SCREEN=["+Y"])})[0].up == "z"


def test_a_stated_axis_holds_under_a_steeply_tilted_camera(convert, stated):
    tilted = POSES @ np.array([[-1, 0, 0], [0, -0.5, -0.866], [0, -0.866, 0.5]])
    assert_allclose(convert({"a.csv": plain_csv(tilted)}, **stated, up="-y")[1]["positions"], tilted, atol=1e-3)


def test_2d_joints_as_shares_of_the_frame_and_lost_at_zero(convert, stated):
    shares = np.full((90, 6, 2), (0.5, 0.25))
    shares[:, 2] = 0
    _, parsed = convert({"a.csv": plain_csv(np.dstack([POSES, shares]), axes="xyzuv")}, **stated, frame_size=[320, 180])
    assert_allclose(parsed["pixels"][7, 1:3], [[160, 45], [np.nan, np.nan]])


@pytest.mark.parametrize(
    "poses", [POSES, POSES * (-1, -1, 1), z_up(POSES), POSES[..., ::-1] * (-1, 1, 1)], ids=["y", "-y", "z", "side on"]
)
def test_preview_is_upright_with_the_left_on_the_viewers_right(prepare, cache, stated, poses):
    prepare({"a.csv": plain_csv(poses)}, **stated)
    picture = preview.preview(Manifest.open(cache, "clips"), "a", 0)[52:772]
    body, left, right = (np.argwhere((picture == c).all(axis=2)) for c in (preview.CHOSEN, preview.LEFT, preview.RIGHT))
    assert left[:, 1].min() > right[:, 1].max()
    assert body[:, 0].min() < left[:, 0].min() - 150  # the head is above the hands
