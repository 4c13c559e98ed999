import numpy as np
import pytest
from formats import JOINTS, c3d, person
from numpy.testing import assert_allclose

from posecast.pipeline.sources.raw import DamagedInputError

POSES = person(np.arange(5) / 30)
POSES[2, 3] = np.nan


@pytest.mark.parametrize("processor", ["intel", "dec", "mips"])
@pytest.mark.parametrize("scale", [-0.1, 0.125])
def test_every_number_format_with_gaps_and_analog_data(read, processor, scale):
    content = c3d(POSES, 120, scale=scale, processor=processor, analog=5, first=11, Y_SCREEN=["+Z"])
    recording = read(".c3d", content)
    assert_allclose(recording.positions, POSES, atol=0.07 if scale > 0 else 1e-3)
    assert (recording.joints, recording.rate, recording.mm_per_unit, recording.usual_up) == (JOINTS, 120, 1, "z")
    assert recording.frames.tolist() == [10, 11, 12, 13, 14]


def test_more_than_255_markers_and_65535_frames(read):
    names = [f"m{n}" for n in range(300)]
    assert read(".c3d", c3d(np.ones((1, 300, 3)), joints=names)).joints == names
    assert len(read(".c3d", c3d(np.ones((70_000, 2, 3)), joints=["a", "b"], scale=1)).positions) == 70_000


def test_a_cut_file_is_refused(read):
    with pytest.raises(DamagedInputError, match="states 5 frames and holds 4"):
        read(".c3d", c3d(POSES)[:-10])


@pytest.mark.parametrize("name", ["vicon.c3d", "optitrack_walk.c3d"])
def test_real_files_agree_with_ezc3d(read, samples, name):
    theirs = pytest.importorskip("ezc3d").c3d(str(samples / "formats" / name))
    ours = read(".c3d", (samples / "formats" / name).read_bytes())
    assert_allclose(ours.positions, theirs["data"]["points"][:3].T, atol=1e-3)
    assert ours.joints == theirs["parameters"]["POINT"]["LABELS"]["value"]


def test_one_take_as_c3d_and_as_csv(read, samples):
    binary, text = (read(suffix, (samples / f"formats/vicon{suffix}").read_bytes()) for suffix in (".c3d", ".csv"))
    assert_allclose(binary.positions, text.positions, atol=0.01, rtol=0)
    assert (binary.joints, binary.rate, binary.frames.tolist()) == (text.joints, text.rate, text.frames.tolist())


def test_a_gait_models_virtual_points_are_extras(read):
    names = ["LFOO", "PELO", "PELA", "PELL", "PELP", "CentreOfMass"]
    assert read(".c3d", c3d(POSES, joints=names)).extras == names[1:]
