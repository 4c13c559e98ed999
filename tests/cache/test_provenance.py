"""Recognising recordings by their content, and what `Windows` knows of its preparation."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import made
import numpy as np
import pytest
from made import TEST, TRAIN, TRAIN_2, VAL, walk, write

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.cache.missing import Missing
from posecast.cache.provenance import Provenance, signature
from posecast.pipeline import prepare

ALL = ["train", "val", "test"]
KINECT = {"skeleton": "kinect", "units": "m", "fps": 30}


def clips(folder, files, **changes):
    prepare(folder / "shards", "clips", write(folder / "raw", files | {"clips.toml": made.toml(**KINECT | changes)}))
    return Windows(folder / "shards", "clips", ALL, observed=3, future=3)


def seen(windows, learned):
    return windows.subset(windows.overlap(Provenance.from_json(json.loads(json.dumps(learned.to_json()))))).clips


def test_poses_are_recognised_under_another_dataset_name_format_and_axes(raw, cache, tmp_path):
    prepare(cache, "ntu", write(raw, made.ntu_files()), images=False)
    shutil.rmtree(raw)
    learned = Windows(cache, "ntu").provenance()
    poses = {"a": walk(50, 10).round(4), "b": walk(50, 12), "c": walk(50, 10.1)}
    files = {f"{name}.csv": made.csv_text(each[..., [0, 2, 1]] * [100, -100, 100]) for name, each in poses.items()}
    assert seen(clips(tmp_path / "other", files, units="cm"), learned) == ["a"]
    assert seen(Windows(cache, "ntu", ALL), learned) == [TRAIN, TRAIN_2]
    both = learned | Windows(cache, "ntu", ["train", "val"]).provenance()
    assert (len(both), seen(Windows(cache, "ntu", ALL), both)) == (3, [TRAIN, TRAIN_2, VAL])
    assert not Windows(cache, "ntu").overlap(Provenance()).any()


def test_a_file_is_recognised_at_another_rate_and_with_other_joints(tmp_path):
    files = {f"{name}.csv": made.csv_text(walk(50, speed)) for speed, name in enumerate("ab")}
    learned = clips(tmp_path / "first", {"x.csv": files["b.csv"]}).provenance()
    write(tmp_path / "raw", files)
    description = made.toml(joints=["spine_base", "head"], units="m", recorded_fps=30, fps=10)
    prepare(tmp_path / "shards", "clips", write(tmp_path / "raw", {"clips.toml": description}))
    assert seen(Windows(tmp_path / "shards", "clips", ALL, observed=3, future=3), learned) == ["b"]


def test_only_the_learned_stretch_of_a_long_recording_counts(tmp_path):
    files = {"s1_a.npz": made.npz_bytes(positions=walk(2000, 1))}
    clips(tmp_path, files)
    learned = Windows(tmp_path / "shards", "clips").provenance()
    assert not Windows(tmp_path / "shards", "clips", ["val", "test"]).overlap(learned).any()
    write(tmp_path / "raw", {"clips.toml": made.toml(**KINECT) + b'splits = { test = ["s1"] }'})
    prepare(tmp_path / "shards", "clips")
    whole = Windows(tmp_path / "shards", "clips", "test")
    assert whole.subset(~whole.overlap(learned)).index["frame"].tolist() == list(range(1400 + 11, 2000 - 30))


def test_a_trimmed_copy_is_recognised_and_a_shared_rest_pose_is_not(tmp_path):
    random = np.random.default_rng(0)
    long, other = (walk(300, 1) + random.normal(0, 0.002, (300, 25, 3)) for _ in range(2))
    long[:30] = other[:30] = long[0]
    learned = clips(tmp_path / "first", {"a.csv": made.csv_text(long)}).provenance()
    parts = {"cut": long[101:143], "joined": np.concatenate([long[-60:], other[::-1]]), "other": other}
    windows = clips(tmp_path, {f"{name}.csv": made.csv_text(poses) for name, poses in parts.items()})
    assert seen(windows, Provenance() | learned) == ["cut", "joined"]
    left = windows.subset(~windows.overlap(learned))
    assert left.clips == ["joined", "other"] and 60 + 2 <= left[0]["frame"] <= 60 + 2 + 40


def test_thousands_of_similar_recordings_are_told_apart():
    random = np.random.default_rng(0)
    poses = walk(42, 0)[:, :5] * 1000 + random.normal(0, 5, (3000, 42, 5, 3))
    ours = Provenance((0, 42, signature(each), 0, 1) for each in poses)
    theirs = Provenance((0, 42, signature(each.round(2)), 0, 1) for each in poses[1000:])
    found = set(ours.matches(theirs))
    assert {(row + 1000, row) for row in range(2000)} <= found
    assert len(found) <= 2002  # of 6 million pairs that differ only by noise of 5 mm


def test_what_is_missing_reaches_the_windows(cli, raw, cache):
    files = made.ntu_files() | {f"{VAL}.skeleton": b"junk", "half.zip": b"PK"}
    cli("prepare", "ntu", "--raw", write(raw, files), "--skip-damaged")
    Manifest.open(cache, "ntu").path("joints", "S001P003").unlink()
    missing = Windows(cache, "ntu", partial=True).missing
    assert Missing(**json.loads(json.dumps(asdict(missing)))) == missing
    assert str(missing).startswith("2 of 4 clips are missing (1 damaged, 1 not prepared yet), and 1 archive or folder")
    for name in (f"{VAL}.skeleton", "half.zip"):
        (raw / name).unlink()
    cli("prepare", "ntu")
    assert str(Windows(cache, "ntu").missing).startswith("1 of 4 clips is missing (1 damaged);")
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files()))
    assert not Windows(cache, "ntu").missing


def test_a_damaged_video_is_missing_only_to_readers_of_features(cli, raw, cache, encoder):
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(videos=True) | {f"{TEST}_rgb.avi": b"junk"}), status=1)
    assert not Windows(cache, "ntu").missing
    assert Windows(cache, "ntu", with_features=True).missing.damaged == 1


def test_camera_views_are_one_sample(raw, cache):
    names = [TRAIN, TRAIN.replace("C001", "C002"), TRAIN.replace("A001", "A002"), TRAIN_2]
    prepare(cache, "ntu", write(raw, made.ntu_files(names, frames=42)), images=False)
    windows = Windows(cache, "ntu")
    assert windows.clips == [names[0], names[2], names[1], names[3]]
    assert (windows.samples().tolist(), windows.subjects().tolist()) == ([0, 1, 0, 2], [0, 0, 0, 1])


def test_the_identity_follows_what_decides_a_score(tmp_path):
    files = {f"s{n}_a.csv": made.csv_text(walk(20, n)) for n in range(5)}

    def identity(**changes):
        clips(tmp_path, files, **changes)
        return Manifest.open(tmp_path / "shards", "clips").identity()

    first = identity()
    assert len({first, identity(fps=25), identity(seed=3)}) == 3
    assert identity() == first


def test_a_released_manifest_gets_its_facts():
    windows = Windows(Path(__file__).parents[1] / "released/0.1.0/shards", "clips")
    assert (windows.up, windows.traits.starts_pretrained) == ("y", True)
    assert windows.overlap(windows.provenance()).all()


@pytest.mark.parametrize("split", ["training", [], ["val", "x"]])
def test_a_wrong_split_is_refused(split):
    with pytest.raises(ValueError, match="split must be"):
        Windows(Path(__file__).parents[1] / "released/0.1.0/shards", "clips", split)
