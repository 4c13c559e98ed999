"""Damaged and oversized files, all the way to the poses."""

import os
import random

import numpy as np
import pytest
from formats import JOINTS, WRITERS, bvh, person, plain_csv, rows
from made import npz_bytes

from posecast.core.errors import PosecastError
from posecast.pipeline.datasets.clips import dataset_for_file
from posecast.pipeline.readers import READERS, read_recording, recording
from posecast.pipeline.sources.raw import DamagedInputError, RawFile

POSES = person(np.arange(12) / 30)
COUNT = np.arange(12)
TREE = [("root", 0, (0, 0, 0), "xyz"), *((joint, 1 + (n > 0), (9, 400, n), "ZXY") for n, joint in enumerate(JOINTS))]
FILES = {form: (suffix, write(POSES)) for form, (suffix, write) in WRITERS.items()} | {
    "npz": (".npz", npz_bytes(positions=POSES, time=COUNT / 30, joints=JOINTS, pixels=POSES[..., :2])),
    "keys": (".csv", plain_csv(POSES[..., [0, 1, 2, 0, 1, 1]], axes="xyzuvc", time=COUNT // 2 * 33, body=COUNT % 2)),
    "rotations": (".bvh", bvh(TREE, np.arange(12 * 21).reshape(12, 21))),
    "no header": (".csv", rows(np.column_stack([COUNT, POSES.reshape(12, -1)])).encode()),
}
PIECES = [b"", b"\n", b",", b"\t", b'"', b"-", b"0", b"nan", b"inf", b"1e308", b"1e-320", b"9" * 20, b"\xff\xff", b"\0"]
PIECES += [b"x", b"}", b":", b" ", b"\r"]


def damage(content, seed):
    chance, content = random.Random(seed), bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 6])):
        at = int(chance.random() ** 2 * len(content))  # mostly in the header
        match chance.randrange(8):
            case 0:
                del content[at:]
            case 1:
                content[at:at] = content[max(at - chance.randrange(300), 0) : at]
            case 2 | 3:
                content[at : at + 1] = chance.randbytes(1)
            case _:
                content[at : at + chance.choice([0, 1, 2, 8, 100])] = chance.choice(PIECES)
    return bytes(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FILES)
def test_seeded_damage_gives_poses_or_our_own_error(tmp_path, form):
    suffix, content = FILES[form]
    like = {"joints": JOINTS, "columns": ["frame", ["x", "y", "z"]]}
    outcomes = set()
    for seed in range(int(os.environ.get("POSECAST_FUZZ_RUNS", 25))):
        (path := tmp_path / f"take{suffix}").write_bytes(damage(content, seed) if seed else content)
        try:
            dataset = dataset_for_file(path, like=like if seed % 2 == 0 else None, units="mm", recorded_fps=30)
            frames, arrays = dataset.read(RawFile.loose(path))
            assert arrays["frame"].max() == frames - 1 < 20_000
            outcomes.add("read")
        except PosecastError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("form", FILES)
def test_too_many_frames_are_refused(read, monkeypatch, form):
    monkeypatch.setattr(recording, "MAX_JOINT_FRAMES", 40)
    with pytest.raises(DamagedInputError, match="over the limit"):
        read(*FILES[form], columns=["frame", ["x", "y", "z"]])


@pytest.mark.parametrize("suffix", READERS)
def test_a_file_over_the_size_limit_is_not_read(tmp_path, suffix):
    with (path := tmp_path / f"take{suffix}").open("wb") as file:
        file.truncate(600 << 20)
    with pytest.raises(DamagedInputError, match="over the limit of 512 MB"):
        read_recording(RawFile.loose(path))
