"""A user's own recordings."""

import made
import numpy as np
import pytest
from made import stored, write

from posecast.cache import Windows

JOINTS = ["hips", "Left Hand", "head"]
DESCRIPTION = {"joints": JOINTS, "parents": ["", "hips", "hips"], "root": "hips", "units": "cm", "fps": 25}
POSES = np.array([[1, 90, 300], [40, 100, 300], [1, 170, 300]]) + np.arange(50)[:, None, None] * (0.5, 0, 0)
CSV = made.csv_text(POSES, JOINTS).decode()
HEADER, *ROWS = CSV.splitlines()


def lines(*rows):
    return "\n".join(rows).encode()


@pytest.fixture
def prepare(cli, raw):
    def run(files, status=0, more=b"", **changes):
        write(raw, files | {"clips.toml": made.toml(**DESCRIPTION | changes) + more})
        return cli("prepare", "clips", "--raw", raw, status=status)

    return run


SAVED = {
    "excel in german": ("\ufeff" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n")).encode(),
    "tabs": CSV.replace(",", "\t").encode(),
    "old mac": CSV.replace("\n", "\r").encode(),
    "title in cp1252": "Messung für Raum 2,,\n\n".encode("cp1252") + CSV.encode(),
    "empty rows": lines(HEADER, ",,,", *ROWS[:9], "", *ROWS[9:], ",,,,,,,,", ""),
    "quoted": lines(*(",".join(f'"{cell}"' for cell in row.split(",")) for row in [HEADER, *ROWS])),
    "other spelling": lines(HEADER.upper().replace("_", ".").replace(",", ", "), *ROWS),
    "other order": lines(*(",".join(row.split(",")[::-1]) for row in [HEADER, *ROWS])),
    "more columns": lines(f"note,{HEADER},", *(f"fine,{row}," for row in ROWS)),
    "numbered, with spacing": lines(f"Frame,{HEADER}", *(f"{t},{row}\n,,," for t, row in enumerate(ROWS))),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_people_save_it(prepare, cache, form):
    prepare({"a.csv": SAVED[form]})
    np.testing.assert_array_equal(stored(cache, "clips")["joints", "a", "positions"], POSES * 10)


UNCLEAR = {
    "line 11: a row of empty cells": lines(HEADER, *ROWS[:9], ",,,,,,,,", *ROWS[9:]),
    "line 2: has 18 cells": CSV.replace(".", ",").encode(),
    "line 3: numbers use both": CSV.replace(",", ";").replace("1.500000", "1,5").encode(),
    "line 2: hips_y is '90 cm'": CSV.replace("90.000000", "90 cm").encode(),
    "one column head_z": CSV.replace("head_z", "head_q").encode(),
    "UTF-8": CSV.encode("utf-16"),
    "entry 3 is 1": lines(f"frame,{HEADER}", *(f"{min(t, 1)},{row}" for t, row in enumerate(ROWS))),
    "check the units": made.csv_text(POSES / 100, JOINTS),
}


@pytest.mark.parametrize("message", UNCLEAR)
def test_csv_that_is_unclear_gets_a_message(prepare, message):
    assert message in prepare({"a.csv": UNCLEAR[message]}, status=1)


def test_skipped_frame_numbers_blank_cells_and_zeros_are_missing(prepare, cache):
    rows = [f"{t},{row}" for t, row in enumerate(ROWS) if t != 4]
    rows[0], rows[1] = rows[0].replace("170.000000", ""), "1,0,0,0," + rows[1].split(",", 4)[4]
    prepare({"a.csv": lines(f"frame,{HEADER}", *rows)})
    assert np.flatnonzero(stored(cache, "clips")["filter", "a", "frame_verdict"]).tolist() == [0, 1, 4]


def test_a_root_that_is_always_at_zero_is_not_missing(prepare, cache):
    prepare({"a.npz": made.npz_bytes(anything=(POSES - POSES[:, :1]).reshape(50, 9))})
    assert len(Windows(cache, "clips")) == 9


def test_toml_from_windows(cli, raw, cache):
    description = b"\xef\xbb\xbf" + made.toml(**DESCRIPTION).replace(b"\n", b"\r\n")
    said = cli("prepare", "clips", "--raw", write(raw, {"a.csv": CSV.encode(), "My Data.toml": description}))
    assert "height rule is skipped" in said
    assert Windows(cache, "clips").skeleton.parents == [-1, 0, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"units": "yards"}, "units must be"),
        ({"fsp": 30}, "fsp is not one of"),
        ({"root": "pelvis"}, "no joint is named 'pelvis'"),
        ({"parents": [1, 0, 0]}, "do not lead to a top joint"),
        ({"parents": ["", "hip", "hips"]}, "'hip' is not one of"),
        ({"skeleton": "kinect"}, "beside skeleton"),
        ({"more": b"x = "}, "not valid TOML"),
        ({"more": b'splits = { train = ["a"], test = ["a"] }'}, "in two splits"),
        ({"more": b'splits = { train = ["b"] }'}, "omits their subjects: a"),
    ],
)
def test_a_wrong_description_is_explained(prepare, changes, message):
    assert message in prepare({"a.csv": CSV.encode()}, status=1, **changes)


def test_subjects_and_actions_from_names(prepare, cache):
    names = ["s1/walk_1", "s2/walk_1", "s2/reach_1"]
    files = {f"{name}.npz": made.npz_bytes(positions=POSES + n) for n, name in enumerate(names)}
    prepare(files, names="{subject}/{action}_*", actions=["walk", "reach"], more=b'[splits]\ntrain=["s1"]\ntest=["s2"]')
    assert {(i["clip"], i["action"]) for i in Windows(cache, "clips", "test")} == {
        (names[1], "walk"),
        (names[2], "reach"),
    }


def test_dealt_splits_are_seeded_and_never_move(prepare, cache):
    def splits():
        return {clip: split for split in ("train", "val", "test") for clip in Windows(cache, "clips", split).clips}

    prepare({f"c{n}.npz": made.npz_bytes(positions=POSES + n) for n in range(3)})
    first = splits()
    assert sorted(first.values()) == ["test", "train", "val"]
    prepare({f"c{n}.npz": made.npz_bytes(positions=POSES + n) for n in range(3, 20)})
    second = splits()
    assert first.items() <= second.items()
    assert [list(second.values()).count(split) for split in ("train", "val", "test")] == [14, 3, 3]
    prepare({}, seed=1)
    assert splits() != second


def test_a_renamed_recording_is_not_silently_used_twice(prepare, cli, raw):
    prepare({"a.csv": CSV.encode()})
    (raw / "a.csv").rename(raw / "b.csv")
    assert "the same recording" in prepare({})
    assert sum(cli("status", "clips", "--json")["windows"].values()) == 9


def test_pixels_need_their_frame_size(prepare, encoder):
    files = {"a.npz": made.npz_bytes(positions=POSES, pixels=np.full((50, 3, 2), 100)), "a.avi": made.numbered_video()}
    assert "frame_size" in prepare(files, status=1, fps=30)
    prepare({}, frame_size=[480, 270], fps=30)
    assert encoder.images == 9


def test_any_skeleton_trains_and_msr_gcn_needs_groups(prepare, cli, tmp_path):
    prepare({f"c{n}.npz": made.npz_bytes(positions=POSES + n) for n in range(3)})
    cli("train", "clips", "--out", tmp_path / "run", "--steps", "1", "--blocks", "1")
    assert list(cli("evaluate", "clips", "--run", tmp_path / "run", "--json")["at_ms"])[:2] == ["40", "80"]
    assert "joint groups" in cli("train", "clips", "--out", tmp_path / "msr", "--model", "msr-gcn", status=2)


def test_a_list_of_participants_is_left_out_and_named(prepare):
    files = {"s1_a.csv": CSV.encode(), "participants.csv": b"subject,age\ns1,30\n"}
    assert "omits their subjects: participants" in prepare(files, more=b'splits = { train = ["s1"] }')


def test_a_new_action_needs_no_old_recording(prepare, raw, cache):
    prepare({"s1_walk.csv": CSV.encode()}, names="{subject}_{action}", actions=["walk"])
    (raw / "s1_walk.csv").unlink()
    prepare({}, names="{subject}_{action}", actions=["reach", "walk"])
    assert Windows(cache, "clips")[0]["action"] == "walk"


def test_another_root_is_other_data(prepare, cache):
    prepare({"a.csv": CSV.encode()})
    before = Windows(cache, "clips").fingerprint
    prepare({}, root="head")
    assert Windows(cache, "clips").fingerprint != before
