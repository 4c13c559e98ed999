import formats
import numpy as np
import pytest
from formats import JOINTS, bones, motive_csv, person, plain_csv, trc, vicon_csv
from numpy.testing import assert_allclose

from posecast.pipeline.sources.raw import DamagedInputError

POSES = person(np.arange(8) / 30)
GAPPED = POSES.copy()
GAPPED[3, -1] = np.nan
COUNT = np.arange(8)


def with_column(name, cells, poses=POSES):
    header, *rows = plain_csv(poses).decode().splitlines()
    return "\n".join(f"{cell},{row}" for cell, row in zip([name, *cells], [header, *rows], strict=True))


@pytest.mark.parametrize(
    "name",
    [
        *("{joint} ({axis})", "{axis}_{joint}", "{joint}.{axis}", "{joint}{axis}", "{joint}.position.{axis}"),
        *("{joint}_pos_{axis}", "{joint}:{axis} [mm]", "{joint}_{axis}_mm", "{joint}[{axis}]"),
    ],
)
@pytest.mark.parametrize("axes", ["xyz", "XYZ"])
def test_column_names(read, name, axes):
    recording = read(".csv", plain_csv(POSES, name=name, axes=axes))
    assert recording.joints == JOINTS
    assert recording.mm_per_unit == (1 if "mm" in name else None)
    assert_allclose(recording.positions, POSES)


def test_rotations_and_velocities_are_no_joints(read):
    others = [f"hips_q{axis}" for axis in "xyzw"] + [f"{kind}_{axis}" for kind in ("hipsRot", "vel") for axis in "xyz"]
    assert read(".csv", plain_csv(POSES, **dict.fromkeys(others, COUNT))).joints == JOINTS


@pytest.mark.parametrize("field", ["c", "conf", "Confidence", "likelihood", "visibility", "score", "TrackingState"])
def test_confidence_columns(read, field):
    recording = read(".csv", plain_csv(np.dstack([POSES, np.full((8, 6), 2)]), axes=[*"xyz", field]))
    assert (recording.confidence == 2).all()


@pytest.mark.parametrize("axes", [["world_x", "world_y", "world_z"], ["x_world", "y_world", "z_world"]])
def test_world_landmarks_are_preferred_to_image_landmarks(read, axes):
    both = np.dstack([np.full((8, 6, 4), 0.5), POSES])
    recording = read(".csv", plain_csv(both, axes=[*"xyz", "visibility", *axes]))
    assert (recording.joints, recording.confidence[0, 0]) == (JOINTS, 0.5)
    assert_allclose(recording.positions, POSES)


def test_tracking_states_as_words(read):
    states = ["Tracked", "Inferred", "NotTracked", *["Tracked"] * 5]
    assert read(".csv", with_column("hips_state", states)).confidence[:3, 0].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("name", "unit"),
    [("t", None), ("TimeSpan", None), ("Time (s)", 1), ("timestamp_usec", 1e-6), ("timeMs", 1e-3), ("seconds", 1)],
)
def test_time_columns(read, name, unit):
    recording = read(".csv", plain_csv(POSES, start_time=0 * COUNT, delta_time=COUNT + 1, **{name: 33 * COUNT}))
    assert (recording.times.tolist(), recording.seconds_per_tick) == ((33 * COUNT).tolist(), unit)


@pytest.mark.parametrize("form", ["12:30:01.{}", "30:01.{}", "2026-03-01 12:30:01.{}", "2026-03-01T12:30:01.{}00Z"])
def test_times_of_day_and_dates(read, form):
    recording = read(".csv", with_column("timestamp", map(form.format, COUNT)))
    assert_allclose(np.diff(recording.times) * recording.seconds_per_tick, 0.1, atol=1e-5)


def test_ros_stamps_are_joined(read):
    stamps = {"header.stamp.sec": 100 + COUNT // 4, "header.stamp.nanosec": COUNT % 4 * 25e7}
    assert_allclose(read(".csv", plain_csv(POSES, **stamps)).times, 100 + COUNT / 4)


def test_a_time_column_that_cannot_be_read_is_refused_unless_it_is_ignored(read):
    text = with_column("time", [f"01/02/24 3.{n} pm" for n in COUNT])
    with pytest.raises(DamagedInputError, match='time_column = ""'):
        read(".csv", text)
    assert read(".csv", text, time_column="").times is None


@pytest.mark.parametrize("name", ["frame_idx", "fnum", "Frame #", "FrameNumber", "", "Unnamed: 0"])
def test_frame_columns(read, name):
    frames = [0, 1, 2, 3, 9, 10, 11, 12]
    assert read(".csv", with_column(name, frames)).frames.tolist() == frames


def test_frames_named_by_their_images_but_not_by_a_coordinate_frame(read):
    assert read(".csv", with_column("frame", [f"cam2_{n:04d}.jp2" for n in COUNT])).frames.tolist() == COUNT.tolist()
    assert read(".csv", with_column("frame_id", ["camera_1"] * 8)).frames is None


def test_body_ids_are_exact_and_a_row_number_is_none(read):
    ids = [72057594037931101, 72057594037931102] * 4
    assert read(".csv", with_column("TrackingId", ids)).bodies.tolist() == ids
    assert read(".csv", with_column("person", ["Ann", "Bo"] * 4)).bodies.tolist() == [0, 1] * 4
    assert read(".csv", plain_csv(POSES, frame=COUNT // 2, id=COUNT % 2)).bodies.tolist() == [0, 1] * 4
    assert read(".csv", plain_csv(POSES, frame=COUNT, id=COUNT)).bodies is None


def test_a_row_for_each_joint_in_any_order_with_two_bodies(read):
    lines = [f"{t},{b},{j},{j},{t},{b},1" for t in range(2) for b in (7, 9) for j in (10, 2)][:-1]
    recording = read(".csv", "\n".join(["frame,person_id,landmark_id,x,y,z,visibility", *lines[::-1]]))
    assert (recording.joints, recording.bodies.tolist()) == (["2", "10"], [7, 9, 7, 9])
    assert_allclose(recording.positions[2:], [[[2, 1, 7], [10, 1, 7]], [[np.nan] * 3, [10, 1, 9]]])
    with pytest.raises(DamagedInputError, match="a joint twice in one frame"):
        read(".csv", "\n".join(["frame,who,landmark_id,x,y,z,visibility", *lines]))


def test_the_joints_of_a_long_table_may_have_any_heading(read):
    assert read(".csv", formats.long_csv(POSES).replace(b"landmark", b"position")).joints == JOINTS


def test_a_row_of_units_and_a_frame_with_nobody(read):
    header, *rows = plain_csv(POSES, frame=COUNT).decode().splitlines()
    recording = read(".csv", "\n".join([header, "," + ",".join(["cm"] * 18), rows[0], "1", *rows[2:]]))
    assert recording.mm_per_unit == 10
    assert np.isnan(recording.positions[:, 0, 0]).tolist() == [False, True, *[False] * 6]


def test_a_file_without_a_header_follows_the_stated_columns(read):
    text = formats.rows(np.column_stack([COUNT, formats.flat(np.dstack([POSES, np.ones((8, 6))]))]))
    columns = ["frame", ["x", "y", "z", "confidence"]]
    recording = read(".csv", text.replace("\n", ",\n"), columns=columns, joints=JOINTS)
    assert_allclose(recording.positions, POSES)
    with pytest.raises(DamagedInputError, match=r'columns = \["time", \["x", "y", "z", "confidence"\]\]'):
        read(".csv", text)
    with pytest.raises(DamagedInputError, match=r"has 25 columns, and `columns` in clips\.toml makes 19"):
        read(".csv", text, columns=["frame", ["x", "y", "z"]], joints=JOINTS)


TRC = {
    "tabs": trc(GAPPED),
    "commas": trc(GAPPED, between=","),
    "windows, with a tab at each end": trc(GAPPED).replace(b"\n", b"\t\r\n"),
    "no empty row, and short rows": trc(GAPPED).replace(b"\n\n", b"\n").replace(b"\t\t\t\n", b"\n"),
    "padded facts": trc(GAPPED).replace(b"30\t30\t8\t6\tmm", b"   30.0\t\t   30.0\t\t  8\t\t  6\t\t mm"),
    "spaces": trc(GAPPED).replace(b"\t\t\t\n", b" NaN NaN NaN\n").replace(b"\t", b"  ").replace(b"\n", b"\n "),
}


@pytest.mark.parametrize("form", TRC)
def test_trc(read, form):
    recording = read(".trc", TRC[form])
    assert (recording.joints, recording.rate, recording.mm_per_unit) == (JOINTS, 30, 1)
    assert_allclose(recording.positions, GAPPED)


def test_vicon_among_other_sections(read):
    devices = b"Devices\n1000\n,,Plate - Force,,\nFrame,Sub Frame,Fx,Fy,Fz\n,,N,N,N\n" + b"1,0,1,2,3\n" * 99 + b"\n"
    outputs = b"\nModel Outputs\n100\n,,Ann:LKneeAngles,,\nFrame,Sub Frame,X,Y,Z\n,,deg,deg,deg\n1,0,1,2,3\n"
    content = (devices + vicon_csv(GAPPED, 100).replace(b",,,\n5", b"\n5") + outputs).replace(b"\n", b"\r\n")
    recording = read(".csv", b"\xef\xbb\xbf" + content)
    assert (recording.joints[0], recording.rate, recording.frames[0]) == ("Ann:hips", 100, 0)
    assert_allclose(recording.positions, GAPPED)
    with pytest.raises(DamagedInputError, match="no Trajectories section"):
        read(".csv", devices + outputs)


def test_tools_files_after_an_editor(read):
    assert read(".csv", vicon_csv(POSES, 100).replace(b",", b", ")).rate == 100
    assert read(".csv", vicon_csv(POSES, 100).upper()).rate == 100
    assert read(".csv", formats.deeplabcut_csv(POSES).replace(b"\n", b"\n\n")).joints == JOINTS
    assert read(".csv", formats.long_csv(POSES).replace(b"3,head", b"3,HEAD")).joints == JOINTS


def test_motive_prefers_bones_to_markers_and_rigid_bodies(read):
    markers = {(kind, f"Ann:{name}"): POSES[:, 0] for kind in ("Bone Marker", "Marker") for name in ("LASI", "RASI")}
    things = {("Rigid Body", "Ball"): POSES[:, 1], **markers, **bones(GAPPED, ["Ann", *JOINTS[1:]])}
    recording = read(".csv", motive_csv(things))
    assert recording.joints[:2] == ["Ann:Hip", "Ann:head"]
    assert_allclose(recording.positions * recording.mm_per_unit, GAPPED, atol=1e-3)
    assert read(".csv", motive_csv(things), joints=["LASI", "RASI"]).joints == ["Ann:LASI", "Ann:RASI"]
    with pytest.raises(DamagedInputError, match="local coordinates"):
        read(".csv", motive_csv(things, space="Local"))


@pytest.mark.parametrize("form", formats.WRITERS)
def test_every_format_gives_the_same_positions(read, form):
    suffix, write = formats.WRITERS[form]
    recording = read(suffix, write(POSES))
    assert_allclose(recording.positions * (recording.mm_per_unit or 1), POSES, atol=1e-3)
