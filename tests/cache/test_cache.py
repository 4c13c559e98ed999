"""The cache's rules: what is redone, what is kept, what is refused."""

import errno
import json
import os
import pickle
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from made import (
    TEST,
    TRAIN,
    TRAIN_2,
    VAL,
    assert_same,
    ntu_files,
    ntu_text,
    rewritten,
    shown_number,
    stored,
    walk,
    write,
    write_zip,
    written,
)

from posecast.cache import PosecastError, Windows
from posecast.cache.manifest import Manifest
from posecast.cache.shard import read_shard
from posecast.core.errors import DamagedShardError
from posecast.core.files import temporary_name
from posecast.pipeline.preparation import prepare
from posecast.pipeline.sources.raw import RawFile


@pytest.fixture
def prepared(cli, raw, cache, encoder):
    cli("prepare", "ntu", "--raw", write(raw, ntu_files(videos=True)))
    assert encoder.images == 4 * 9
    encoder.images = 0
    return written(cache)


def flip(path, array="positions"):
    content = bytearray(path.read_bytes())
    content[read_shard(path).places[array].offset + 1] ^= 1
    path.write_bytes(content)


def test_a_second_prepare_does_nothing(cli, raw, cache, prepared):
    assert "up to date" in cli("prepare", "ntu", "--raw", raw)
    assert "up to date" in cli("prepare", "ntu", "--jobs", "1", "--device", "cpu")
    assert written(cache) == prepared


def test_stage_by_stage_equals_prepare(cli, raw, cache, prepared):
    cli("parse", "ntu", "--raw", raw, "--name", "steps")
    assert "posecast select ntu --name steps" in cli("filter", "ntu", "--name", "steps", status=1)
    for stage in ("select", "filter", "joints", "crop", "features"):
        cli(stage, "ntu", "--name", "steps")
    assert_same(stored(cache), stored(cache, name="steps"))


def test_a_new_threshold_redoes_only_the_filter_and_is_kept(cli, cache, prepared, encoder):
    assert "--max-step-mm changes from 500.0 to 10.5" in cli("prepare", "ntu", "--max-step-mm", "10.5")
    assert {stage for stage, _ in rewritten(cache, prepared)} == {"filter"}
    cli("prepare", "ntu")
    assert cli("status", "ntu", "--json")["windows"] == {"train": 9, "val": 0, "test": 0}
    assert encoder.images == 0
    before = written(cache)
    cli("prepare", "ntu", "--max-step-mm", "500")
    assert written(cache) == before


def test_a_new_backbone_redoes_only_features(cli, cache, prepared):
    cli("prepare", "ntu", "--backbone", "resnet18")
    assert {stage for stage, _ in rewritten(cache, prepared)} == {"features"}
    assert Manifest.open(cache, "ntu").settings["backbone"] == "resnet18.a1_in1k"


@pytest.mark.parametrize(
    "flags", [["--backbone", "no_such"], ["--observed", "0"], ["--raw", "nowhere"], ["--name", "../x"]]
)
def test_a_wrong_flag_changes_nothing(cli, cache, prepared, flags):
    before = (cache / "ntu/default/manifest.json").read_bytes()
    assert flags[0] in cli("prepare", "ntu", *flags, status=2)
    assert (cache / "ntu/default/manifest.json").read_bytes() == before


def test_a_shorter_window_encodes_only_the_new_frames(cli, cache, prepared, encoder):
    cli("prepare", "ntu", "--observed", "10", "--future", "25")
    assert encoder.images == 4 * 7
    assert {stage for stage, _ in rewritten(cache, prepared)} == {"crop", "features"}
    assert shown_number(stored(cache)["features", TRAIN, "features"]).tolist() == list(range(9, 25))
    cli("prepare", "ntu", "--observed", "12", "--future", "30")
    cli("prepare", "ntu", "--observed", "10", "--future", "25")
    assert encoder.images == 4 * 7


def test_a_changed_file_redoes_its_own_clip(cli, raw, cache, prepared, encoder):
    write(raw, {f"{VAL}.skeleton": ntu_text(walk(x=0.2))})
    cli("prepare", "ntu")
    assert {shard for _, shard in rewritten(cache, prepared)} == {"S001P006"}
    assert encoder.images == 9


def test_a_touched_skeleton_encodes_nothing(cli, raw, prepared, encoder):
    os.utime(raw / f"{VAL}.skeleton", (1, 1))
    cli("prepare", "ntu")
    assert encoder.images == 0


def test_one_zip_at_a_time_on_a_quota(cli, tmp_path, cache, prepared, encoder):
    files = ntu_files(videos=True) | ntu_files(["S001C001P001R001A002"], videos=True)
    parts = [[n for n in files if n.endswith("skeleton")], *([n] for n in files if n.endswith("avi"))]
    for number, names in enumerate(parts):
        archive = write_zip(tmp_path / f"part{number}.zip", {name: files[name] for name in names})
        cli("prepare", "ntu", "--name", "quota", "--raw", archive)
        archive.unlink()
    cli("prepare", "ntu", "--name", "quota", "--raw", archive, "--max-reach-mm", "1500")
    assert encoder.images == 5 * 9
    assert cli("status", "ntu", "--name", "quota", "--json")["windows_with_features"] == {
        "train": 27,
        "val": 9,
        "test": 9,
    }


def test_unpacking_a_zip_beside_itself_and_deleting_it_redoes_nothing(cli, raw, cache, encoder):
    files = ntu_files(videos=True)
    archive = write_zip(raw / "all.zip", files)
    cli("prepare", "ntu", "--raw", raw)
    before = written(cache)
    write(raw, files)
    cli("prepare", "ntu")
    archive.unlink()
    cli("prepare", "ntu")
    assert written(cache) == before


def test_frames_wanted_from_a_video_that_has_gone(cli, raw, cache, prepared, encoder):
    video = raw / f"{TRAIN}_rgb.avi"
    away = video.rename(raw.parent / video.name)
    assert f"{video} has gone" in cli("prepare", "ntu", "--future", "28", status=1)
    assert len(stored(cache)["features", TRAIN, "features"]) == 9
    away.rename(video)
    cli("prepare", "ntu")
    assert encoder.images == 4 * 2


def test_a_lost_parse_shard_with_no_source_costs_no_later_work(cli, raw, cache, prepared):
    shutil.rmtree(raw)
    Manifest.open(cache, "ntu").path("parse", "S001P001").unlink()
    assert "has gone" in cli("prepare", "ntu", status=1)
    assert len(Windows(cache, "ntu", with_features=True)) == 18


def test_a_flipped_bit_is_found_never_read_and_rebuilt(cli, cache, prepared):
    before = stored(cache)
    path = Manifest.open(cache, "ntu").path("joints", "S001P001")
    flip(path)
    with pytest.raises(DamagedShardError, match=TRAIN):
        Windows(cache, "ntu")
    assert str(path) in cli("status", "ntu", "--verify", status=1)
    cli("prepare", "ntu")
    cli("status", "ntu", "--verify")
    assert_same(stored(cache), before)
    assert rewritten(cache, prepared) == {("joints", "S001P001")}


def test_damage_met_by_a_later_stage_is_rebuilt_in_the_same_run(cli, cache, prepared):
    for shard in ("S001P001", "S001P002"):
        flip(Manifest.open(cache, "ntu").path("parse", shard))
    cli("prepare", "ntu", "--max-step-mm", "400")
    cli("status", "ntu", "--verify")


def test_no_flipped_bit_anywhere_in_a_shard_gives_wrong_data(cache, prepared, tmp_path):
    path = Manifest.open(cache, "ntu").path("features", "S001P001")
    good, content = read_shard(path), path.read_bytes()
    refused = 0
    for place in np.random.default_rng(0).integers(0, len(content), 400):
        copy = tmp_path / "copy.h5"
        copy.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        try:
            shard = read_shard(copy)
        except DamagedShardError:
            refused += 1
        else:
            assert (shard.header, shard.about) == (good.header, good.about)
            assert_same(shard.records[TRAIN].arrays, good.records[TRAIN].arrays)
    assert refused > 100


def test_readers_refuse_an_unfinished_stage(cli, cache, prepared):
    Manifest.open(cache, "ntu").path("features", "S001P001").unlink()
    assert len(Windows(cache, "ntu")) == 18
    with pytest.raises(PosecastError, match=r"features .* unfinished \(3 of 4"):
        Windows(cache, "ntu", with_features=True)
    assert {item["clip"] for item in Windows(cache, "ntu", with_features=True, partial=True)} == {TRAIN_2}
    assert cli("status", "ntu", "--json")["stages"]["features"]["done"] == 3


def test_a_shard_made_from_older_input_is_not_read(cli, raw, cache, prepared):
    write(raw, {f"{TRAIN}.skeleton": ntu_text(walk(60))})
    cli("parse", "ntu")
    with pytest.raises(PosecastError, match=r"select .* unfinished"):
        Windows(cache, "ntu")


def test_a_shard_replaced_under_a_reader_is_refused(cli, raw, cache, prepared):
    windows = Windows(cache, "ntu")
    write(raw, {f"{TRAIN}.skeleton": ntu_text(walk(50, 3))})
    cli("prepare", "ntu")
    with pytest.raises(PosecastError, match="changed while"):
        windows[0]


def test_no_images_is_kept_until_turned_on(cli, raw, encoder):
    cli("prepare", "ntu", "--raw", write(raw, ntu_files(videos=True)), "--no-images")
    assert "--images turns them on" in cli("prepare", "ntu")
    assert encoder.images == 0
    cli("prepare", "ntu", "--images")
    assert encoder.images == 36


def test_clean_deletes_only_what_is_unreferenced_or_stale(cli, cache, prepared):
    old = Manifest.open(cache, "ntu").path("filter", "S001P001").parent
    cli("filter", "ntu", "--max-step-mm", "400")
    live = temporary_name(Manifest.open(cache, "ntu").path("parse", "x"))
    dead = live.with_name(live.name.replace(f"@{os.getpid()}.", "@4194305."))
    notes = old.with_name("my notes")
    for path in (live, dead, notes):
        path.touch()
    before = stored(cache)
    assert str(old) in cli("clean", "ntu", "--dry-run")
    assert old.exists()
    cli("clean", "ntu")
    assert [path.exists() for path in (old, dead, live, notes)] == [False, False, True, True]
    assert_same(stored(cache), before)


def test_clean_spares_features_that_cannot_be_made_again(cli, raw, cache, prepared):
    old = Manifest.open(cache, "ntu").path("features", "S001P001")
    shutil.rmtree(raw)
    cli("prepare", "ntu", "--input-px", "224", status=1)
    assert "kept" in cli("clean", "ntu")
    assert old.exists()
    cli("clean", "ntu", "--force")
    assert not old.exists()


def test_a_full_disk_loses_nothing(cli, raw, cache, prepared, monkeypatch):
    write(raw, ntu_files(["S001C001P001R001A002"]))
    real = os.fsync

    def full_for_shards(descriptor):
        if os.pread(os.open(f"/dev/fd/{descriptor}", os.O_RDONLY), 4, 0) == b"\x89HDF":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_for_shards)
        assert "No space left on device. Finished work is kept" in cli("prepare", "ntu", status=1)
    assert written(cache) == prepared
    assert not list(cache.rglob("*.tmp"))
    cli("prepare", "ntu")


def test_a_moved_read_only_cache_is_read_without_raw_files(cli, raw, cache, prepared, tmp_path, monkeypatch):
    moved = cache.rename(tmp_path / "elsewhere")
    shutil.rmtree(raw)

    def refuse(*args, **kwargs):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("pathlib.Path.mkdir", refuse)  # permissions do not bind root, as which CI runs
    assert len(Windows(moved, "ntu", split="test", with_features=True)) == 9
    cli("status", "ntu", "--cache", moved, "--verify")
    assert "Read-only file system" in cli("prepare", "ntu", "--cache", moved, "--max-step-mm", "1", status=1)


def test_shards_describe_themselves(cache, prepared):
    manifest = Manifest.open(cache, "ntu")
    with h5py.File(manifest.path("joints", "S001P003")) as file:
        about = json.loads(file.attrs["about"])
        assert (file.attrs["format"], about["units"], about["joints"][8]) == (1, "mm", "spine_base")
    with h5py.File(manifest.path("features", "S001P003")) as file:
        assert json.loads(file.attrs["about"])["settings"]["backbone"] == "efficientnet_b3.ra2_in1k"
        assert file["weights_sha256"][0] == b"0" * 64
        assert file["clips"]["sources"][0].startswith(f"{TEST}_rgb.avi".encode())


def test_a_newer_format_and_an_edited_manifest_are_refused(cli, cache, prepared):
    path = cache / "ntu/default/manifest.json"
    text = path.read_text()
    path.write_text(text.replace('"format": ', '"format": 9'))
    assert "upgrade" in cli("status", "ntu", status=1)
    path.write_text(text.replace('"split":"test"', '"split":"train"'))
    assert "damaged or was edited" in cli("status", "ntu", status=1)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_windows_work_in_a_data_loader(cache, prepared, method):
    from torch.utils.data import DataLoader

    windows = Windows(cache, "ntu", with_features=True)
    first = windows[0]
    assert len(pickle.dumps(windows)) < 20_000
    (batch,) = DataLoader(windows, batch_size=18, num_workers=1, multiprocessing_context=method)
    np.testing.assert_array_equal(batch["future"][0], first["future"])
    assert shown_number(batch["features"].numpy()).tolist() == batch["frame"].tolist()


def test_a_batch_is_its_items_stacked(cache, prepared):
    windows, numbers = Windows(cache, "ntu", with_features=True), [17, 0, -2, 0, 9]
    for key, values in windows.batch(numbers).items():
        np.testing.assert_array_equal(values, [windows[number][key] for number in numbers])
    assert windows.batch([])["future"].shape == (0, 30, 22, 3)


def test_a_shard_that_the_caller_has_open_is_not_taken_for_damaged(cache, prepared):
    with h5py.File(Manifest.open(cache, "ntu").path("joints", "S001P001")):
        assert len(Windows(cache, "ntu")) == 18


def test_more_shards_than_open_files(cli, raw, cache):
    text = ntu_text(walk(42))
    clips = [f"S{setup:03d}C001P{p:03d}R002A099" for setup in range(1, 31) for p in (1, 2, 4, 5, 8, 9, 13, 14, 15)]
    cli("prepare", "ntu", "--raw", write(raw, {f"{clip}.skeleton": text for clip in clips}), "--no-images")
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
from posecast.cache import Windows
print(len(list(Windows({str(cache)!r}, "ntu"))))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "270\n"


def test_features_outlast_a_skeleton_that_is_damaged_for_a_while(cli, raw, cache, prepared):
    skeleton = raw / f"{TRAIN}.skeleton"
    good = skeleton.read_bytes()
    (raw / f"{TRAIN}_rgb.avi").unlink()
    for bad in (good[:999], ntu_text(walk(45))):
        skeleton.write_bytes(bad)
        cli("prepare", "ntu", status=1)
        assert Windows(cache, "ntu", with_features=True).clips == [TRAIN_2]
    skeleton.write_bytes(good)
    cli("prepare", "ntu")
    assert len(Windows(cache, "ntu", with_features=True)) == 18


def test_a_trimmed_skeleton_is_checked_against_its_video_again(cli, raw, cache, prepared):
    write(raw, {f"{TRAIN}.skeleton": ntu_text(walk(45))})
    assert "50 frames and its skeleton 45" in cli("prepare", "ntu", status=1)
    assert Windows(cache, "ntu", with_features=True).clips == [TRAIN_2]


def test_a_job_that_loses_a_race_keeps_the_winners_work(cli, raw, cache, encoder, monkeypatch):
    write(raw, ntu_files([TRAIN], videos=True))
    real = RawFile.open

    def overtaken(file, limit):
        if str(file).endswith(".avi"):
            monkeypatch.setattr(RawFile, "open", real)
            prepare(cache, "ntu")
            (raw / f"{TRAIN}_rgb.avi").unlink()
        return real(file, limit)

    monkeypatch.setattr(RawFile, "open", overtaken)
    cli("prepare", "ntu", "--raw", raw)
    assert len(Windows(cache, "ntu", with_features=True)) == 9


def test_a_folder_that_cannot_be_read_is_named_and_the_rest_finished(cli, raw, cache, monkeypatch):
    write(raw, ntu_files([TRAIN]) | {"locked/file": b""})
    real = os.scandir

    def scandir(path):
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert "locked: cannot be read" in cli("prepare", "ntu", "--raw", raw, status=1)
    assert len(Windows(cache, "ntu")) == 9
