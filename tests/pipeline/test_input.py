"""Input as people really bring it, for every dataset."""

import codecs
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

import made
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made import ACTOR, TRAIN, assert_same, rewritten, stored, walk, write, write_7z, write_zip, written

from posecast.cache import Windows
from posecast.core.devices import Machine
from posecast.pipeline.preparation import plan
from posecast.pipeline.sources.raw import DamagedInputError, RawFile
from posecast.pipeline.stages.stage import Clip
from posecast.pipeline.synthetic.files import skeleton_text

DESCRIPTION = made.toml(skeleton="kinect", units="m", fps=30) + b'[splits]\ntrain = ["s1", "s2"]\n'


@dataclass
class Kind:
    dataset: str
    names: tuple[str, str]  # two files of the training split, in different shards
    clips: tuple[str, str]
    encode: object  # from poses to a file's bytes
    windows: int = 9  # in 50 frames

    def files(self):
        files = {name: self.encode(walk(50, 10 + number)) for number, name in enumerate(self.names)}
        return files | ({"clips.toml": DESCRIPTION} if self.dataset == "clips" else {})


def angles_text(poses):
    return made.rows_text(np.repeat(np.tile(poses.reshape(len(poses), -1), 2)[:, :99], 2, axis=0), ",")


KINDS = {
    "ntu": Kind("ntu", (f"{TRAIN}.skeleton", f"{made.TRAIN_2}.skeleton"), (TRAIN, made.TRAIN_2), made.ntu_text),
    "pku": Kind("pku", ("A01N01-L.txt", "0002-M.txt"), ("A01N01-L", "0002-M"), made.pku_text),
    "h36m": Kind("h36m", ("S1/walking_1.txt", "S6/eating_2.txt"), ("S1_walking_1", "S6_eating_2"), angles_text, 16),
    "csv": Kind("clips", ("s1_a.csv", "s2_a.csv"), ("s1_a", "s2_a"), made.csv_text),
    "npz": Kind("clips", ("s1_a.npz", "s2_a.npz"), ("s1_a", "s2_a"), lambda poses: made.npz_bytes(positions=poses)),
}
TEXT_KINDS = ["ntu", "pku", "h36m", "csv"]


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(scope="module")
def clean_arrays():
    return {}


@pytest.fixture
def clean(kind, cli, tmp_path, cache, clean_arrays):
    """The arrays that sound files give."""
    if kind.names not in clean_arrays:
        cli("prepare", kind.dataset, "--raw", write(tmp_path / "clean", kind.files()), "--name", "clean")
        assert len(Windows(cache, kind.dataset, name="clean")) == 2 * kind.windows
        clean_arrays[kind.names] = stored(cache, kind.dataset, "clean")
    return clean_arrays[kind.names]


def only(arrays, clip):
    return {key: array for key, array in arrays.items() if key[1] == clip}


@pytest.mark.parametrize("pack", [write, write_zip, write_7z])
def test_any_layout_gives_the_same_shards(kind, clean, cli, raw, cache, monkeypatch, pack):
    junk = {
        "README.txt": b"hello",
        "list.lst": b"a\n",
        ".DS_Store": b"\0",
        f"__MACOSX/._{Path(kind.names[0]).name}": b"\0\5",
    }
    files = {f"two words/déjà/{name}": content for name, content in kind.files().items()} | junk
    pack(raw / "für mich" / {write: "folder", write_zip: "a.zip", write_7z: "a.7z"}[pack], files)
    monkeypatch.chdir(raw)
    cli("parse", kind.dataset, "--raw", "für mich")
    monkeypatch.chdir("/")
    cli("prepare", kind.dataset)
    assert_same(stored(cache, kind.dataset), clean)
    assert cli("status", kind.dataset, "--json")["ignored_files"] == 4 + (kind.dataset == "clips")
    assert not list(cache.rglob("*.tmp"))


def test_part_of_a_dataset_gives_the_same_clips(kind, clean, cli, raw, cache):
    files = kind.files()
    second = {kind.names[1]: files.pop(kind.names[1])}
    cli("prepare", kind.dataset, "--raw", write(raw / "a", files))
    assert_same(stored(cache, kind.dataset), only(clean, kind.clips[0]))
    before = written(cache)
    cli("prepare", kind.dataset, "--raw", write(raw / "b", second))
    assert_same(stored(cache, kind.dataset), clean)
    assert before.items() <= written(cache).items()


SAVINGS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "bom": lambda text: codecs.BOM_UTF8 + text,
    "trailing spaces": lambda text: text.replace(b"\n", b"  \n"),
    "leading space": lambda text: b" " + text.replace(b"\n", b"\n "),
    "blank last lines": lambda text: text + b"\n\r\n \n",
    "no last newline": bytes.rstrip,
}


@pytest.mark.parametrize("kind", TEXT_KINDS, indirect=True)
@pytest.mark.parametrize("save", SAVINGS)
def test_text_as_editors_save_it(kind, clean, cli, raw, cache, save):
    files = {name: SAVINGS[save](content.replace(b"\r", b"")) for name, content in kind.files().items()}
    cli("prepare", kind.dataset, "--raw", write(raw, files))
    assert_same(stored(cache, kind.dataset), clean)


def test_a_clip_in_two_places(kind, clean, cli, raw, cache):
    write(raw / "a", kind.files())
    write_zip(raw / "b.zip", kind.files())
    cli("prepare", kind.dataset, "--raw", raw, "--raw", raw / "a")
    assert_same(stored(cache, kind.dataset), clean)
    if kind.dataset == "clips":  # a user's files of one name that differ are two recordings
        return
    write(raw / "c", {kind.names[0]: kind.encode(walk(51))})
    said = cli("prepare", kind.dataset, status=1)
    assert f"c/{kind.names[0]}" in said
    assert f"b.zip:{kind.names[0]}" in said
    assert "differ" in cli("prepare", kind.dataset, "--raw", raw, "--name", "fresh", status=1)
    assert_same(stored(cache, kind.dataset, "fresh"), only(clean, kind.clips[1]))
    (raw / "c" / kind.names[0]).unlink()
    cli("prepare", kind.dataset)
    assert_same(stored(cache, kind.dataset), clean)


@pytest.mark.parametrize("kind", ["ntu", "pku", "csv", "npz"], indirect=True)
def test_gaps_keep_frame_numbers_and_drop_only_their_windows(kind, cli, raw, cache):
    poses = walk(150)
    poses[:3], poses[60:62], poses[140, 7] = np.nan, np.nan, np.nan
    cli("prepare", kind.dataset, "--raw", write(raw, kind.files() | {kind.names[0]: kind.encode(poses)}))
    frames = [item["frame"] for item in Windows(cache, kind.dataset) if item["clip"] == kind.clips[0]]
    assert frames == [*range(3 + 11, 60 - 30), *range(62 + 11, 140 - 30)]
    dropped = cli("explain", kind.dataset, kind.clips[0], "--json")["dropped"]
    assert [tuple(run.values()) for run in dropped] == [
        (a, b, "missing joint") for a, b in [(11, 13), (30, 72), (110, 119)]
    ]


def test_an_id_that_changes_and_many_bodies(cli, raw, cache):
    first, second = walk(100, 20), walk(100, 20)
    first[60:], second[:60] = np.nan, np.nan
    others = {ACTOR + 5 + number: walk(100, 0, x=number) for number in range(3)}
    cli("prepare", "ntu", "--raw", write(raw, {f"{TRAIN}.skeleton": skeleton_text(others | {ACTOR: first, 7: second})}))
    assert [item["frame"] for item in Windows(cache, "ntu")] == list(range(11, 30))
    assert [body["frames"] for body in cli("explain", "ntu", TRAIN, "--json")["bodies"]] == [60, 40, 100, 100, 100]


DAMAGE = {
    "empty": lambda content: b"",
    "all NUL": lambda content: bytes(len(content)),
    "cut": lambda content: content[: len(content) // 2 + 77],
    "garbled": lambda content: content[:5000] + b"x\nx" + content[5003:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_costs_only_its_clip_until_fixed(kind, clean, cli, raw, cache, damage):
    files, name = kind.files(), kind.names[0]
    archive = write_zip(raw / "a.zip", files | {name: DAMAGE[damage](files[name])})
    said = cli("prepare", kind.dataset, "--raw", raw, status=1)
    assert f"{archive}:{name}" in said
    assert damage not in ("cut", "garbled") or name.endswith("npz") or f"{name}, line " in said
    assert_same(stored(cache, kind.dataset), only(clean, kind.clips[1]))
    assert name in cli("check", kind.dataset, status=1)

    before = written(cache)
    cli("prepare", kind.dataset, status=1)
    cli("prepare", kind.dataset, "--skip-damaged")
    assert written(cache) == before
    assert cli("status", kind.dataset, "--json")["clips"].items() >= {"found": 2, "failed": 1, "used": 1}.items()

    write_zip(archive, files)
    cli("prepare", kind.dataset)
    assert_same(stored(cache, kind.dataset), clean)
    assert len({shard for _, shard in rewritten(cache, before)}) == 1


def test_a_member_with_a_bad_crc_is_fixed_by_a_new_download(kind, clean, cli, raw, cache):
    archive = write_zip(raw / "a.zip", kind.files(), zipfile.ZIP_STORED)
    good, times = archive.read_bytes(), archive.stat()
    archive.write_bytes(good[:3000] + bytes([good[3000] ^ 1]) + good[3001:])
    said = cli("prepare", kind.dataset, "--raw", raw, status=1)
    assert f"{archive}:{kind.names[0]}" in said
    assert "CRC" in said
    archive.write_bytes(good)
    os.utime(archive, ns=(times.st_atime_ns, times.st_mtime_ns))
    cli("prepare", kind.dataset)
    assert_same(stored(cache, kind.dataset), clean)


@pytest.mark.parametrize("pack", [write_zip, write_7z])
def test_a_half_downloaded_archive(kind, clean, cli, raw, cache, pack):
    files = kind.files()
    archive = pack(raw / f"a.{pack.__name__[6:]}", {kind.names[0]: files.pop(kind.names[0])})
    whole = archive.read_bytes()
    archive.write_bytes(whole[: len(whole) // 2])
    assert f"{archive}: cannot be read" in cli("prepare", kind.dataset, "--raw", write(raw, files), status=1)
    assert_same(stored(cache, kind.dataset), only(clean, kind.clips[1]))
    archive.write_bytes(whole)
    cli("prepare", kind.dataset)
    assert_same(stored(cache, kind.dataset), clean)


def test_damage_inside_a_solid_archive_is_named(cli, raw):
    archive = write_7z(raw / "a.7z", KINDS["pku"].files())
    content = archive.read_bytes()
    archive.write_bytes(content[:200] + bytes(20) + content[220:])
    assert f"{archive}:A01N01-L.txt" in cli("prepare", "pku", "--raw", raw, status=1)


@pytest.mark.parametrize(("place", "value"), [(8, 1), (10, 9)], ids=["encrypted", "deflate64"])
def test_a_zip_of_an_unsupported_kind_is_not_to_be_fetched_again(cli, raw, place, value):
    content = bytearray(write_zip(raw / "a.zip", made.ntu_files([TRAIN])).read_bytes())
    content[content.rindex(b"PK\1\2") + place] = value
    assert "unpack it" in cli("prepare", "ntu", "--raw", write(raw, {"a.zip": content}), status=1)


def test_a_7z_with_a_password_is_not_to_be_fetched_again(cli, raw):
    import py7zr

    with py7zr.SevenZipFile(raw / "a.7z", "w", password="secret") as archive:
        archive.writestr(made.ntu_text(walk()), f"{TRAIN}.skeleton")
    assert "needs a password); unpack it" in cli("prepare", "ntu", "--raw", raw, status=1)


def test_deleting_a_damaged_file_ends_the_problem(kind, cli, raw):
    cli("prepare", kind.dataset, "--raw", write(raw, kind.files() | {kind.names[0]: b""}), status=1)
    (raw / kind.names[0]).unlink()
    cli("prepare", kind.dataset)
    assert kind.names[0] in cli("status", kind.dataset, "--json")["withdrawn"][0]


def test_short_clips_no_clips_and_empty_splits(kind, cli, raw, cache):
    files = kind.files()
    write(raw, {"README": b""} | {name: files[name] for name in files if name.endswith("toml")})
    assert "looked for" in cli("prepare", kind.dataset, "--raw", raw, status=1)
    assert not list(cache.rglob("manifest.json"))
    cli("prepare", kind.dataset, "--raw", write(raw, files | {kind.names[0]: kind.encode(walk(20))}))
    assert cli("status", kind.dataset, "--json")["clips"].items() >= {"too_short": 1, "used": 1}.items()
    assert "the test split" in cli("evaluate", kind.dataset, "--model", "zero-velocity", status=1)
    assert "the val split" in cli("train", kind.dataset, "--out", cache / "run", "--observed", "10", status=1)


def test_excluded_and_bodiless_ntu_clips_are_counted(cli, raw):
    files = made.ntu_files([TRAIN, "S001C002P005R002A008"]) | {f"{made.VAL}.skeleton": b"50\n" + b"0\n" * 50}
    cli("prepare", "ntu", "--raw", write(raw, files))
    counts = {"found": 3, "failed": 0, "excluded": 1, "all_dropped": 1, "used": 1}
    assert cli("status", "ntu", "--json")["clips"].items() >= counts.items()


def test_an_archive_that_inflates_without_end(kind, cli, raw):
    files = kind.files() | {kind.names[0]: bytes(70 << 20)}
    assert "over the limit" in cli("prepare", kind.dataset, "--raw", write_zip(raw / "a.zip", files), status=1)


@pytest.mark.parametrize("content", [b"1000000000\n0\n", b"1\n1000000000\n"], ids=["frames", "bodies"])
def test_ntu_headers_that_claim_too_much(cli, raw, content):
    assert "outside the limits" in cli("prepare", "ntu", "--raw", write(raw, {f"{TRAIN}.skeleton": content}), status=1)


PIECES = [b"", b"\n", b"\r", b" ", b",", b";", b'"', b"-", b"1e999", b"nan", b"\0", b"\xff", b"9" * 30, b"0"]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 40), st.sampled_from(PIECES) | st.binary(max_size=4)), max_size=4
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=EDITS)
def test_fuzzed_files_give_a_result_or_our_own_error(kind, raw, cache, edits):
    content = kind.encode(walk(3))
    for where, cut, piece in edits:
        place = int(where**3 * len(content))  # mostly near the headers
        content = content[:place] + piece + content[place + cut :]
    write(raw, {kind.names[0]: content, "clips.toml": DESCRIPTION})
    manifest, stages = plan(cache, kind.dataset, [raw], "default", {}, Machine())
    files = {role: RawFile(entry) for role, entry in manifest.clips[kind.clips[0]]["files"].items()}
    arrays = {}
    try:
        for name in (name for name in ("parse", "select", "filter", "joints") if name in stages):
            arrays[name] = stages[name].work(Clip(kind.clips[0], files, arrays, {}))
    except DamagedInputError as error:
        assert edits
        assert kind.names[0] in str(error)
    else:
        assert not np.isinf(arrays["joints"]["positions"]).any()
        assert len(arrays["joints"]["positions"]) == len(arrays["parse"]["action"])
