"""A recording is known by its content, and nothing finished is lost or relabelled."""

import json
import os
import shutil
from dataclasses import replace

import h5py
import made
import numpy as np
import pytest
from made import TRAIN, TRAIN_2, VAL, csv_text, stored, walk, write, written

from posecast.cache import Windows
from posecast.cache.manifest import Manifest
from posecast.pipeline.datasets import ntu

SPLITS = ("train", "val", "test")


def described(files, **changes):
    return files | {"clips.toml": made.toml(**{"skeleton": "kinect", "units": "m", "fps": 30} | changes)}


def takes(*names, speed=10):
    return {f"{name}.csv": csv_text(walk(50, speed + number)) for number, name in enumerate(names)}


def speeds(cache, dataset="clips"):
    """Each used clip's split, and its speed in mm a frame, which tells the recordings apart."""
    items = ((split, item) for split in SPLITS for item in Windows(cache, dataset, split))
    return {item["clip"]: (split, round(float(item["future"][0, 8, 0]))) for split, item in items}


RESAVED = {
    "b_copy.csv": lambda text: text,
    "b_crlf.csv": lambda text: text.replace(b"\n", b"\r\n"),
    "b_array.npz": lambda text: made.npz_bytes(positions=walk(50, 10).astype("f4")),
}


@pytest.mark.parametrize("name", RESAVED)
def test_one_of_several_copies_is_used(cli, raw, cache, name):
    files = takes("s1_a", "s2_a", "s3_a")
    cli("prepare", "clips", "--raw", write(raw, described(files)))
    before = speeds(cache)
    write(raw, {name: RESAVED[name](files["s1_a.csv"])})
    assert f"{name[:-4]} is the same recording as s1_a" in cli("prepare", "clips")
    assert speeds(cache) == before
    status = cli("status", "clips", "--json")
    assert (sum(status["windows"].values()), status["clips"]["copies"], status["clips"]["pending"]) == (27, 1, 0)
    write(raw, described({}, exclude=["s1_a"]))
    cli("prepare", "clips")
    assert speeds(cache)[name[:-4]][1] == 10


def test_the_tasks_of_an_array_find_copies_too(cli, raw, cache):
    files = takes("s1_a", "s2_a")
    write(raw, described(files | {"s3_a.csv": files["s1_a.csv"].replace(b"\n", b"\r\n")}))
    cli("prepare", "clips", "--raw", raw, "--part", "1/2")
    cli("prepare", "clips", "--part", "2/2")
    assert sorted(speed for _, speed in speeds(cache).values()) == [10, 11]


def test_renamed_files_keep_their_splits(cli, raw, cache):
    names = [f"s{number}_a" for number in range(5)]
    cli("prepare", "clips", "--raw", write(raw, described(takes(*names))))
    before = speeds(cache)
    for name in names:
        (raw / f"{name}.csv").rename(raw / f"x{name}.csv")
    cli("prepare", "clips")
    assert speeds(cache) == {f"x{name}": place for name, place in before.items()}
    write(raw, described({}, head="neck", units=1000))
    cli("prepare", "clips")  # the old names' files have gone, and nothing needs them
    assert len(speeds(cache)) == 5


def test_damaged_files_with_the_same_bytes_are_all_named(cli, raw):
    write(raw, described(takes("s1_a") | {"s2_a.npz": b"junk", "s3_a.npz": b"junk"}))
    said = cli("prepare", "clips", "--raw", raw, status=1)
    assert "s2_a.npz" in said
    assert "s3_a.npz" in said


def test_a_second_batch_that_reuses_the_names_overwrites_nothing(cli, raw, cache):
    for folder, speed in (("monday", 10), ("tuesday", 20)):
        cli("prepare", "clips", "--raw", write(raw / folder, described(takes("s1_a", "s2_a", speed=speed))))
        shutil.rmtree(raw / folder)
    found = {clip: speed for clip, (_, speed) in speeds(cache).items()}
    assert found == {"s1_a": 10, "s2_a": 11, "tuesday/s1_a": 20, "tuesday/s2_a": 21}
    assert "up to date" in cli("prepare", "clips")
    cli("prepare", "clips", "--raw", write(raw / "tuesday", described(takes("s1_a", speed=30))))
    assert sorted(speed for _, speed in speeds(cache).values()) == [10, 11, 20, 21, 30]


def test_a_file_that_is_edited_or_moved_stays_one_clip(cli, raw, cache):
    cli("prepare", "clips", "--raw", write(raw, described(takes("a/s1_a"))))
    write(raw, takes("a/s1_a", speed=20))
    cli("prepare", "clips")
    (raw / "a").rename(raw / "b")
    assert "up to date" in cli("prepare", "clips")
    assert speeds(cache) == {"s1_a": ("train", 20)}


def test_one_name_in_session_folders_gives_two_clips_each_with_its_video(cli, raw, cache):
    files = takes("day1/poses/body", "day2/poses/body") | {f"day{n}/videos/body.avi": b"%d" % n for n in (1, 2)}
    cli("prepare", "clips", "--raw", write(raw, described(files)), "--no-images")
    assert {clip: speed for clip, (_, speed) in speeds(cache).items()} == {"day1/poses/body": 10, "day2/poses/body": 11}
    assert cli("explain", "clips", "day2/poses/body", "--json")["files"]["video"].endswith("day2/videos/body.avi")
    assert "up to date" in cli("prepare", "clips")


def test_one_take_in_two_formats_is_one_clip(cli, raw, cache):
    files = takes("s1_a") | {"s1_a.npz": made.npz_bytes(positions=walk(50, 20))}
    cli("prepare", "clips", "--raw", write(raw, described(files)))
    assert speeds(cache) == {"s1_a": ("train", 20)}
    assert cli("status", "clips", "--json")["ignored_files"] == 2  # with clips.toml


@pytest.mark.parametrize("change", [{"fps": 15}, {"units": "cm"}])
def test_a_second_batch_with_other_facts_relabels_nothing(cli, raw, cache, change):
    cli("prepare", "clips", "--raw", write(raw / "a", described(takes("s1_a"))))
    shutil.rmtree(raw / "a")
    before = (cache / "clips/default/manifest.json").read_bytes()
    second = {"s2_a.csv": csv_text(walk(50, 20) * (100 if "units" in change else 1))}
    said = cli("prepare", "clips", "--raw", write(raw / "b", described(second, **change)), status=1)
    assert f"{next(iter(change))} would change" in said
    assert (cache / "clips/default/manifest.json").read_bytes() == before


def test_a_clip_that_was_excluded_for_a_new_rate_comes_back_only_at_its_own(cli, raw, cache):
    cli("prepare", "clips", "--raw", write(raw, described(takes("s1_a", "s2_a"))))
    (raw / "s1_a.csv").unlink()
    cli("prepare", "clips", "--raw", write(raw, described({}, fps=25, exclude=["s1_a"])))
    assert "fps would change" in cli("prepare", "clips", "--raw", write(raw, described({}, fps=25)), status=1)
    cli("prepare", "clips", "--raw", write(raw, described({})))
    assert {clip: speed for clip, (_, speed) in speeds(cache).items()} == {"s1_a": 10, "s2_a": 11}


def test_a_corrected_rate_reaches_every_shard(cli, raw, cache):
    cli("prepare", "clips", "--raw", write(raw, described(takes("s1_a"))))
    write(raw, described({}, fps=25))
    cli("parse", "clips")
    with pytest.raises(Exception, match="unfinished"):
        Windows(cache, "clips")
    cli("prepare", "clips")
    for path in written(cache):
        with h5py.File(path) as file:
            assert json.loads(file.attrs["about"])["fps"] == Windows(cache, "clips").fps == 25


def test_an_exclusion_that_matches_nothing_is_refused(cli, raw):
    said = cli("prepare", "clips", "--raw", write(raw, described(takes("s1_a"), exclude=["s1_a.csv"])), status=1)
    assert "exclude lists 's1_a.csv', but no clip has that name" in said


def same_size_and_time(folder, files):
    size = max(map(len, files.values()))
    write(folder, {name: content.ljust(size) for name, content in files.items()})
    for name in files:
        os.utime(folder / name, (1e9, 1e9))
    return [folder / name for name in files]


def swap(a, b):
    spare = a.rename(a.with_name("spare"))
    b.rename(a)
    spare.rename(b)


def test_swapped_files_of_one_size_and_time_are_noticed(cli, raw, cache):
    paths = same_size_and_time(raw, made.ntu_files([TRAIN, TRAIN_2]))
    cli("prepare", "ntu", "--raw", raw)
    swap(*paths)
    cli("prepare", "ntu")
    assert speeds(cache, "ntu") == {TRAIN: ("train", 11), TRAIN_2: ("train", 10)}


def test_swapped_videos_are_noticed(cli, raw, encoder):
    videos = {f"{TRAIN}_rgb.avi": made.numbered_video(), f"{VAL}_rgb.avi": made.numbered_video(size=(960, 540))}
    paths = same_size_and_time(write(raw, made.ntu_files([TRAIN, VAL])), videos)
    cli("prepare", "ntu", "--raw", raw)
    for path in paths:
        path.chmod(0o600)
    assert "up to date" in cli("prepare", "ntu")
    swap(*paths)
    cli("prepare", "ntu")
    assert encoder.images == 4 * 9


def test_unchanged_files_are_not_opened_and_copied_ones_not_redone(cli, raw, cache, monkeypatch):
    cli("prepare", "ntu", "--raw", write(raw / "a", made.ntu_files()))
    before, opened, real = written(cache), [], type(raw).open
    monkeypatch.setattr(type(raw), "open", lambda path, *a, **k: opened.append(path.suffix) or real(path, *a, **k))
    cli("prepare", "ntu")
    assert ".skeleton" not in opened
    shutil.copytree(raw / "a", raw / "b", copy_function=shutil.copy)
    shutil.rmtree(raw / "a")
    cli("prepare", "ntu", "--raw", raw / "b")
    assert ".skeleton" in opened
    assert written(cache) == before


def test_a_new_version_of_a_parser_redoes_the_clips_whose_files_exist(cli, raw, cache, monkeypatch):
    other = TRAIN.replace("A001", "A002")  # in the same shard
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files([TRAIN, other, VAL])), "--no-images")
    away = [(raw / f"{clip}.skeleton").rename(raw.parent / f"{clip}.skeleton") for clip in (other, VAL)]

    def fixed(file):
        frames, arrays = ntu.read(file)
        return frames, arrays | {"positions": arrays["positions"] * [2, 1, 1]}

    newer = replace(ntu.dataset(), read=fixed, version=2)
    monkeypatch.setattr(ntu, "dataset", lambda: newer)
    cli("prepare", "ntu")
    assert [speed for _, speed in speeds(cache, "ntu").values()] == [20, 11, 12]
    assert "up to date" in cli("prepare", "ntu")
    assert cli("status", "ntu", "--json")["outdated_shards"] == 2

    for path in away:
        path.rename(raw / path.name)
    cli("prepare", "ntu", "--part", "9/9", "--raw", raw)  # an empty part only scans
    assert Manifest.open(cache, "ntu").pending("joints") == ["S001P001", "S001P006"]
    cli("prepare", "ntu")
    assert [speed for _, speed in speeds(cache, "ntu").values()] == [20, 22, 24]
    assert cli("status", "ntu", "--json")["outdated_shards"] == 0
    assert np.isfinite(stored(cache)["joints", VAL, "positions"]).all()
