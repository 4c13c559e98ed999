"""clips.toml, what is found without it, and what `check` makes of both."""

import re
import shutil

import made
import numpy as np
import pytest
from formats import JOINTS, bvh_of, c3d, npy, person, plain_csv, trc, z_up
from numpy.testing import assert_allclose

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError
from posecast.pipeline.datasets.clips import dataset_for_file
from posecast.pipeline.sources.raw import RawFile

POSES = person(np.arange(60) / 30)


def test_no_description_is_needed_and_another_tools_toml_is_none(prepare, cache):
    prepare({"a.trc": trc(POSES), "Config.toml": b"[project]\nframe_rate = 60", "broken.toml": b"="})
    windows = Windows(cache, "clips")
    assert (len(windows), windows.up, windows.skeleton.root) == (19, "y", "hips")
    assert windows.skeleton.pairs == [JOINTS[2:4], JOINTS[4:]]


def test_all_faults_come_in_one_message(prepare):
    said = prepare({"a.trc": trc(POSES)}, status=1, fps="fast", up="sky", skeleton="cat", colour=1, parents=[0])
    for fault in ("fps cannot be 'fast'", "up must be", "named 'cat'", "colour is not one of", "beside skeleton"):
        assert fault in said


def test_later_files_do_not_change_what_was_found(prepare, cache):
    prepare({"a.trc": trc(POSES)})
    before = Manifest.open(cache, "clips")
    prepare({f"{n}.trc": trc(z_up(person(np.arange(60) / 20, n)), 20) for n in (1, 2)})
    after = Manifest.open(cache, "clips")
    assert (after.fps, after.up, after.description) == (30, "y", before.description)
    assert after.stages["joints"]["folder"] == before.stages["joints"]["folder"]


def test_what_was_found_outlasts_the_files(prepare, cli, raw, cache):
    prepare({"a.bvh": bvh_of(POSES / 10)}, units="cm")
    shutil.rmtree(raw)
    assert "up to date" in cli("prepare", "clips")
    assert len(Windows(cache, "clips")) == 19


def test_joints_that_no_file_has_are_named_also_after_others_were_found(prepare):
    prepare({"a.bvh": bvh_of(POSES)}, units="mm")
    assert "lacks the joints tail" in prepare({}, status=1, units="mm", joints=["hips", "tail"])


def test_one_take_in_two_formats_is_one_clip(prepare, cache):
    prepare({"a.c3d": c3d(POSES), "a.csv": b"force,plate\n1,2\n"})
    assert Windows(cache, "clips").clips == ["a"]


def test_one_name_in_two_session_folders_is_two_clips(prepare, cache, stated):
    prepare({f"session{n}/output/body.csv": plain_csv(person(np.arange(60) / 30, n)) for n in (1, 2)}, **stated)
    assert len(Windows(cache, "clips", "train+val+test")) == 38


def test_an_exclusion_that_matches_nothing_is_refused(prepare):
    assert "'a.trc', but no clip has that name" in prepare({"a.trc": trc(POSES)}, status=1, exclude=["a.trc"])


@pytest.mark.parametrize(("change", "words"), [("small", ["too short", "units"]), ("lost", ["left_foot", "`joints`"])])
def test_when_no_window_is_left_the_rule_the_joint_and_the_remedy_are_named(prepare, stated, change, words):
    poses = POSES / 3 if change == "small" else np.where(np.arange(6)[:, None] == 4, np.nan, POSES)
    said = prepare({"a.csv": plain_csv(poses)}, **stated)
    assert all(word in said for word in ["No window is left", *words])


def test_check_asks_every_question_and_its_draft_works(cli, raw, cache):
    made.write(raw, {"a.npy": npy(made.walk(60) * 100)})
    report = cli("check", "clips", "--raw", raw, "--json", status=1)
    assert len(report["unreadable"]) == 3
    assert 'units = "cm"  # a guess' in report["clips_toml"]
    (raw / "clips.toml").write_text(report["clips_toml"])
    said = cli("check", "clips", "--raw", raw)
    assert all(line in said for line in ("Skeleton: kinect; 25 joints", "Units: cm", "with the up axis y"))
    assert not cache.exists()


def test_the_draft_with_every_line_stated_gives_the_same_preparation(prepare, cli, raw, cache):
    names = ["hips", 'he"ad\\', "left_hand", "right_hand", "left_foot", "right_foot"]
    prepare({"a.c3d": c3d(POSES, joints=names)})
    before, draft = Windows(cache, "clips"), cli("check", "clips", "--json")["clips_toml"]
    prepare({"clips.toml": re.sub(r"(?m)^# (\w+ = )", r"\1", draft).encode()})
    after = Windows(cache, "clips")
    assert "parents" in Manifest.open(cache, "clips").description
    assert (after.skeleton, after.fingerprint) == (before.skeleton, before.fingerprint)


def test_a_single_file_keeps_its_axes_and_borrows_from_a_run_only_if_it_has_its_joints(raw, stated):
    like = stated | {"units": "cm", "fps": 60, "up": "y"}
    made.write(raw, {"same.csv": plain_csv(z_up(POSES) / 10), "other.csv": plain_csv(POSES / 10, list("abcdef"))})
    dataset = dataset_for_file(raw / "same.csv", like=like, fps=30)
    assert dataset.up == "z"
    assert_allclose(dataset.read(RawFile.loose(raw / "same.csv"))[1]["positions"], z_up(POSES)[::2], atol=1e-3)
    with pytest.raises(PosecastError, match="neither times nor a frame rate"):
        dataset_for_file(raw / "other.csv", like=like)
    assert dataset_for_file(raw / "other.csv", like=like, recorded_fps=25, units="cm").fps == 25


def test_a_single_file_is_never_turned(raw):
    made.write(raw, {"a.trc": trc(z_up(POSES)), "clips.toml": made.toml(up="y")})
    for flag, up in [(None, "z"), ("y", "y")]:
        dataset = dataset_for_file(raw / "a.trc", up=flag)
        assert dataset.up == up
        assert_allclose(dataset.read(RawFile.loose(raw / "a.trc"))[1]["positions"], z_up(POSES), atol=1e-3)


SAMPLES = {
    "formats/azure_kinect.csv": ({}, 32, "-y"),
    "formats/cmu_01_01.bvh": ({"units": 56.444}, 31, "y"),
    "formats/freemocap.npy": ({"skeleton": "mediapipe", "recorded_fps": 30}, 10, "-y"),
    "formats/kinect2_no_header.csv": ({"skeleton": "kinect", "columns": ["time", ["x", "y", "z", "state"]]}, 22, "y"),
    "formats/motive.csv": ({}, 15, "y"),
    "formats/optitrack_walk.c3d": ({}, 11, "z"),
    "formats/pose2sim.trc": ({}, 22, "y"),
    "formats/vicon.c3d": ({}, 39, "z"),
    "formats/vicon.csv": ({}, 39, "z"),
    "accad/accad_male1_bvh.zip": ({"units": "cm"}, 22, "y"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_real_files_prepare_with_two_lines_at_most(prepare, samples, cache, name):
    keys, joints, up = SAMPLES[name]
    assert "Turned" not in prepare({name: (samples / name).read_bytes()}, **keys)
    windows = Windows(cache, "clips")
    assert len(windows)
    assert (len(windows.skeleton.joints), windows.up, windows.fps) == (joints, up, 30)
