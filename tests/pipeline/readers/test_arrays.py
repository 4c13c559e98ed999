import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from formats import JOINTS, npy, person
from made import npz_bytes
from numpy.testing import assert_array_equal

from posecast.pipeline.sources.raw import DamagedInputError

POSES = person(np.arange(20) / 30)


def test_an_npz_states_what_it_has(read):
    stated = {"time": np.arange(20) / 25, "body": np.full(20, 2**63 + 1, np.uint64), "joints": JOINTS, "fps": 25}
    recording = read(".npz", npz_bytes(positions=POSES, confidence=np.ones((20, 6)), notes=["other"], **stated))
    assert (recording.joints, recording.rate, recording.bodies[0]) == (JOINTS, 25, 2**63 + 1)
    assert_array_equal(recording.times, stated["time"])


@pytest.mark.parametrize("array", [np.asfortranarray(POSES), POSES.astype(">f8"), POSES.reshape(20, 18)], ids=range(3))
def test_any_memory_layout(read, array):
    assert_array_equal(read(".npy", npy(array)).positions, POSES)


def test_a_fourth_value_is_a_confidence_and_a_fourth_dimension_holds_bodies(read):
    assert (read(".npy", npy(np.dstack([POSES, np.full((20, 6), 0.9)]))).confidence == 0.9).all()
    for axis in (0, 1):
        recording = read(".npy", npy(np.stack([POSES, POSES + 1], axis)))
        assert_array_equal(recording.positions[recording.bodies == 1], POSES + 1)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".npy", npy(np.array([{"a": 1}])), "type object"),
        (".npy", npy(POSES[..., :2]), r"shape \(20, 6, 2\)"),
        (".npy", npy(-np.ones((20, 6, 4))), "not quaternions"),
        (".npy", npy(POSES)[:-8], "cut short"),
        (".npz", npz_bytes(poses=POSES, trans=POSES), "only poses, trans"),
        (".npz", npz_bytes(positions=POSES, frame=np.arange(19)), r"should have the shape \(20,\)"),
    ],
    ids=range(6),
)
def test_other_arrays_are_refused(read, suffix, content, message):
    with pytest.raises(DamagedInputError, match=message):
        read(suffix, content)


@pytest.mark.parametrize("large", ["positions", "pixels"])
def test_a_small_npz_that_unpacks_past_the_limit_is_refused_before_it_does(read, large):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in ({"positions": POSES} | {large: np.zeros((3_400_000, 6, 3), np.int8)}).items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    tracemalloc.start()
    with pytest.raises(DamagedInputError, match=r"over the limit|should have the shape"):
        read(".npz", content.getvalue())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
