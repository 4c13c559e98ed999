"""The splits of a user's recordings, where clips.toml states none."""

import made
import numpy as np
import pytest
from made import walk, write

from posecast.cache import Windows

SPLITS = ("train", "val", "test")


@pytest.fixture
def prepare(cli, raw):
    def run(lengths, status=0, **changes):
        files = {
            f"{name}.npz": made.npz_bytes(positions=walk(frames, 1 + sum(name.encode()) / 500, x=number / 7))
            for number, (name, frames) in enumerate(lengths.items())
        }
        description = made.toml(**{"skeleton": "kinect", "units": "m", "fps": 30} | changes)
        return cli(
            "prepare", "clips", "--raw", write(raw, files | {"clips.toml": description}), "--no-images", status=status
        )

    return run


def subjects(cache):
    return [sorted({clip.split("_")[0] for clip in Windows(cache, "clips", split).clips}) for split in SPLITS]


def test_enough_subjects_are_kept_apart_and_stay_where_they_are(prepare, cache):
    said = prepare(
        {f"{who}_{take}": 42 for who, count in {"ann": 2, "bo": 4, "cy": 2}.items() for take in range(count)}
    )
    assert "Splits are" not in said
    first = subjects(cache)
    assert first[0] == ["bo"]  # the one with the most clips
    assert sorted(first[1] + first[2]) == ["ann", "cy"]
    prepare({"ann_8": 43, "cy_9": 44, "di_1": 45, "di_2": 46})
    assert subjects(cache) == [["bo", "di"], *first[1:]]


def test_the_longest_of_three_recordings_is_for_training(prepare, cache):
    for seed in range(3):
        prepare({"s1_a": 45, "s2_a": 90, "s3_a": 50}, seed=seed)
        assert Windows(cache, "clips").clips == ["s2_a"]


def test_a_clip_without_a_window_is_not_all_that_training_gets(prepare, cache):
    for seed in range(4):
        prepare({"s1_a": 30, "s2_a": 42, "s3_a": 42, "s4_a": 42, "s5_a": 20}, seed=seed)
        assert [len(Windows(cache, "clips", split)) for split in SPLITS] == [1, 1, 1]


def test_too_few_subjects_are_split_by_clip_and_stored_splits_never_move(prepare, cache):
    assert "a person may be in several" in prepare({f"ann_{take}": 42 for take in range(4)})
    before = [Windows(cache, "clips", split).clips for split in SPLITS]
    assert list(map(len, before)) == [2, 1, 1]
    prepare({"bo_1": 43, "bo_2": 44, "cy_1": 45})
    assert [[clip for clip in Windows(cache, "clips", split).clips if "ann" in clip] for split in SPLITS] == before
    assert sum("bo" in split for split in subjects(cache)) == 1


@pytest.mark.parametrize(("observed", "future"), [(12, 30), (1, 1), (50, 60)])
def test_a_long_recording_is_split_by_time_with_a_window_left_out(prepare, cli, cache, observed, future):
    assert "Splits are by time" in prepare({"take": 2000})
    length, spans = observed + future, []
    for split in SPLITS:
        frames = Windows(cache, "clips", split, observed=observed, future=future).index["frame"]
        assert (np.diff(frames) == 1).all()
        spans.append((frames[0] - observed + 1, frames[-1] + future + 1))
    assert spans == [(0, 1400), (1400 + length, 1700), (1700 + length, 2000)]
    assert cli("status", "clips", "--json")["windows"] == {"train": 1359, "val": 217, "test": 217}


def test_the_shortest_recording_that_is_split_has_enough_samples_for_a_radius(prepare, cache):
    prepare({"take": 42 * 42})
    assert Windows(cache, "clips", "val").samples().max() + 1 >= 5


def test_a_few_recordings_are_split_by_time_and_a_short_one_stays_whole(prepare, cache):
    prepare({"walk": 900, "reach": 1000, "wave": 100})
    assert [sorted(Windows(cache, "clips", split).clips) for split in SPLITS] == [
        ["reach", "walk", "wave"],
        ["reach", "walk"],
        ["reach", "walk"],
    ]


def test_a_recording_that_is_too_short_stays_whole(prepare, cli):
    prepare({"take": 1000})
    assert cli("status", "clips", "--json")["windows"] == {"train": 959, "val": 0, "test": 0}


def test_a_recording_is_split_once_it_can_be_read(prepare, cli, raw):
    write(raw, {"take.npz": b"junk"})
    prepare({"short": 42}, status=1)
    prepare({"take": 2000})
    assert cli("status", "clips", "--json")["windows"]["test"] == 217


def test_a_new_seed_needs_no_raw_file_to_split_by_time(prepare, cli, raw):
    prepare({"take": 2000})
    (raw / "take.npz").unlink()
    prepare({}, seed=1)
    assert cli("status", "clips", "--json")["windows"]["test"] == 217
