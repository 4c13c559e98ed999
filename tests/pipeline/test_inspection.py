"""`check`, `explain` and `preview`."""

import cv2
import made
import numpy as np
from made import ACTOR, TRAIN, TRAIN_2, VAL, walk, write

from posecast.cache.manifest import Manifest
from posecast.pipeline.datasets import kinect
from posecast.pipeline.inspect import preview as pictures
from posecast.pipeline.inspect.anomalies import most_anomalous
from posecast.pipeline.synthetic.files import skeleton_text
from posecast.pipeline.synthetic.people import ghost


def count(path, colour):
    return int((cv2.imread(str(path))[:-40, :, ::-1] == colour).all(axis=2).sum())


def test_check_reports_and_writes_nothing(cli, raw, cache, tiny_backbone):
    files = made.ntu_files(videos=True) | {f"{VAL}_rgb.avi": made.numbered_video(49), "notes.txt": b""}
    files["S002C001P001R001A001_rgb.avi"] = files.pop(f"{TRAIN_2}_rgb.avi")
    result = cli("check", "ntu", "--raw", write(raw, files), *tiny_backbone, "--json", status=1)
    assert not cache.exists()
    assert result["found"].items() >= {"clips": 4, "videos": 3, "other_files": 1}.items()
    assert result["missing"][0].startswith("setups: S002 S003")
    assert result["missing"][1] == "views: S001C002 S001C003"
    assert (result["without_video"], len(result["without_skeleton"])) == ([TRAIN_2], 1)
    assert result["unreadable"] == [f"{raw / VAL}_rgb.avi: the video has 49 frames and its skeleton 50"]
    assert list(result["weights"].values()) == [True]
    assert result["expected"]["features"]["seconds"] > 0

    cli("prepare", "ntu", "--raw", raw, "--no-images")
    actual = sum(array.nbytes for array in made.stored(cache).values())
    assert result["expected"]["skeleton stages"]["bytes"] == actual


def test_check_says_which_weights_are_absent(cli, raw, tiny_backbone):
    write(raw, {"A01N01-L.txt": made.pku_text(walk()), "A01N01-L_color.avi": made.numbered_video()})
    said = cli("check", "pku", "--raw", raw, *tiny_backbone)
    assert "Weights of yolov5su: absent" in said
    assert "views: A01N01-M A01N01-R" in said


def test_explain_and_preview_show_the_ghost_and_the_gap(cli, raw, cache, encoder, tmp_path):
    poses = walk(60)
    poses[55] = np.nan
    haunted = skeleton_text({ACTOR + 1: ghost(np.random.default_rng(0), 60), ACTOR: poses})
    files = made.ntu_files() | {f"{VAL}.skeleton": haunted, f"{VAL}_rgb.avi": made.numbered_video(60)}
    cli("prepare", "ntu", "--raw", write(raw, files))
    said = cli("explain", "ntu", VAL)
    assert [line.split()[::3] for line in said.splitlines() if line.startswith("7205")] == [
        [str(ACTOR), "chosen"],
        [str(ACTOR + 1), "rejected"],
    ]
    assert "25 to 29: missing joint" in said
    assert f"is it {VAL}?" in cli("explain", "ntu", VAL + "x", status=2)

    out = tmp_path / "preview.png"
    cli("preview", "ntu", VAL, "--frame", "20", "--out", out)
    assert min(count(out, colour) for colour in (pictures.CHOSEN, pictures.REJECTED, pictures.BOX)) > 100
    assert made.shown_number([cv2.imread(str(out))[150:250, 1380:1480].mean()]) == 20
    cli("preview", "ntu", TRAIN, "--out", out)
    assert count(out, pictures.REJECTED) == 0
    assert "60 frames" in cli("preview", "ntu", VAL, "--frame", "60", status=2)

    assert most_anomalous(Manifest.open(cache, "ntu"), kinect.recorded(), 1) == [VAL]
    cli("preview", "ntu", "--count", "3", "--out", out)
    assert cv2.imread(str(out)).shape == (740, 1706, 3)


def test_preview_without_a_camera(cli, raw, tmp_path):
    write(raw, {"S1/walking_1.txt": made.rows_text(np.zeros((80, 99)), ",")})
    cli("prepare", "h36m", "--raw", raw)
    cli("preview", "h36m", "--out", tmp_path / "sheet.png")
    assert count(tmp_path / "sheet.png", pictures.CHOSEN) > 100


def test_the_preview_of_a_clip_with_a_gap_and_no_video_shows_a_pose(cli, raw, tmp_path):
    poses = walk(60)
    poses[20:25] = np.nan
    cli("prepare", "clips", "--raw", write(raw, {"a.csv": made.csv_text(poses), "clips.toml": made.toml(fps=30)}))
    cli("preview", "clips", "a", "--out", tmp_path / "a.png")
    assert count(tmp_path / "a.png", pictures.CHOSEN) > 500
