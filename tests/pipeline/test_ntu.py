"""NTU RGB+D: its splits, and the compiled parser against the careful one."""

import made
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posecast.cache import Windows
from posecast.cache.manifest import FileEntry
from posecast.pipeline.datasets import ntu
from posecast.pipeline.readers import ntu_compiled
from posecast.pipeline.sources.raw import RawFile
from posecast.pipeline.synthetic.files import skeleton_text


def test_the_default_splits():
    splits = {number: ntu.place(f"S001C001P{number:03d}R001A001").split for number in range(1, 107)}
    listed = {split: [n for n in splits if splits[n] == split] for split in ("train", "val", "test")}
    assert [len(performers) for performers in listed.values()] == [53, 26, 27]
    assert listed["test"][:4] == [3, 7, 11, 20]
    assert listed["val"][:4] == [6, 10, 12, 21]


def test_the_official_test_sides_are_whole():
    performers = {n: ntu.cross_subject(f"S001C001P{n:03d}R001A001") for n in range(1, 107)}
    assert {n for n in performers if performers[n] != "test"} == set(ntu.TRAIN_PERFORMERS)
    assert [n for n in performers if performers[n] == "val"] == [8, 19, 45, 55, 80, 91, 103]
    setups = {n: ntu.cross_setup(f"S{n:03d}C001P001R001A001") for n in range(1, 33)}
    assert [n for n in setups if setups[n] == "test"] == list(range(1, 33, 2))


@pytest.mark.parametrize(
    ("splits", "expected"), [("cross-subject", [[0], [1], [2, 3]]), ("cross-setup", [[1, 3], [2], [0]])]
)
def test_an_official_split_is_a_stored_setting_that_redoes_nothing(cli, raw, cache, splits, expected):
    clips = [f"{name}R001A001" for name in ("S001C001P001", "S002C001P008", "S008C001P006", "S010C001P003")]
    cli("prepare", "ntu", "--raw", made.write(raw, made.ntu_files(clips)), "--no-images")
    assert "up to date" in cli("prepare", "ntu", "--splits", splits)
    cli("prepare", "ntu")
    found = [[clips.index(clip) for clip in Windows(cache, "ntu", split).clips] for split in ("train", "val", "test")]
    assert found == expected
    cli("prepare", "ntu", "--splits", "default")
    assert Windows(cache, "ntu").clips == clips[:2]


def test_another_dataset_refuses_those_splits(cli, raw):
    made.write(raw, {"A01N01-L.txt": made.pku_text(made.walk())})
    assert "pku has no --splits cross-setup" in cli("prepare", "pku", "--raw", raw, "--splits", "cross-setup", status=2)


def both_parsers(text):
    """What the compiled parser read, after checking it against the careful one; None if it declined."""
    fast = ntu_compiled.parse_text(text, ntu.MAX_FRAMES, ntu.MAX_BODIES)
    if fast:
        file = RawFile(FileEntry(fingerprint="", copies=[["a", "b", 0, 0, None]], conflict=False))
        careful = ntu.parse_carefully(file, text)
        assert [np.asarray(part).tobytes() for part in fast] == [np.asarray(part).tobytes() for part in careful]
    return fast


def two_bodies():
    first, second = made.walk(3), made.walk(3, x=1e-6) * [1e-5, -1e9, 1]
    first[1], second[1], second[2, 4] = np.nan, np.nan, np.nan
    return skeleton_text({made.ACTOR: first, 7: second}).replace(b"e", b"E").replace(b"nan", b"NaN").rstrip()


def test_the_compiled_parser_reads_gaps_exponents_and_both_line_ends():
    for text in (two_bodies(), two_bodies().replace(b"\r", b"")):
        frames, frame, body, _ = both_parsers(text)
        assert (frames, frame.tolist(), body.tolist()) == (3, [0, 0, 2, 2], [made.ACTOR, 7] * 2)
    assert not any(both_parsers(text[:end]) for end in range(len(text) - 2))


@settings(max_examples=600)
@given(st.integers(0, 400) | st.integers(0, 9000), st.integers(0, 3), st.text("0123456789-+.E Na\r\n\t\0", max_size=9))
def test_the_compiled_parser_declines_or_agrees_on_changed_text(at, removed, added):
    text = two_bodies()
    fast = both_parsers((text[:at] + added.encode() + text[at + removed :]).rstrip())
    assert fast or added or removed


def test_prepare_switches_to_the_compiled_parser_with_the_same_arrays(cli, raw, cache, monkeypatch):
    cli("prepare", "ntu", "--raw", made.write(raw, made.ntu_files()))
    monkeypatch.setattr(ntu, "MIN_FILES_FOR_COMPILED", 0)
    monkeypatch.setattr(ntu, "parse_carefully", None)
    cli("prepare", "ntu", "--raw", raw, "--name", "fast")
    made.assert_same(made.stored(cache, name="fast"), made.stored(cache))
