"""OptiTrack Motive's CSV export, which may hold bones, markers and rigid bodies side by side."""

from posecast.motion.names import match_joints
from posecast.pipeline.readers.recording import Layout, Recording, stated_rate, stated_unit

from .headers import marker_columns
from .table import Rows, Table

# The first of these kinds that the file has is used. "Bone Marker" columns only repeat the markers, as solved.
KINDS = ("Bone", "Marker", "Rigid Body", "Bone Marker", "Rigid Body Marker")


def read_motive(table: Table, layout: Layout) -> Recording:
    top, axes_line = table.find("Format Version"), table.find(r"Frame\b")
    if top is None or axes_line is None:
        raise table.file.damaged("has no line that starts with Frame: export it from Motive with its header")
    delimiter = table.delimiter(axes_line)
    cells = table.cells(top, delimiter)
    facts = dict(zip(cells[::2], cells[1::2], strict=False))
    types_line = table.next_filled(top + 1)
    types, names, measures, axes = (
        table.cells(line, delimiter) for line in (types_line, types_line + 1, axes_line - 1, axes_line)
    )
    found = {}
    for kind in KINDS:
        wanted = [pair == (kind, "Position") for pair in zip(types, measures, strict=False)]
        found[kind] = marker_columns(names, axes, wanted)
    usable = [kind for kind in KINDS if any("Unlabeled" not in joint for joint in found[kind].joints)]
    if not usable:
        raise table.file.damaged("has no Position columns for bones, labelled markers or rigid bodies")
    kind = next((kind for kind in usable if None not in match_joints(layout.joints, found[kind].joints)), usable[0])
    if kind == "Bone" and facts.get("Coordinate Space") == "Local":
        raise table.file.damaged("its bones are in local coordinates: export them from Motive in global ones")
    header, joints, columns = found[kind]
    values, _ = table.columns(Rows(axes_line + 1, delimiter, header, ragged=True), [0, 1, *columns])
    return Recording(
        positions=values[:, 2:].reshape(len(values), len(joints), 3),
        joints=[_name_hip(joint) for joint in joints] if kind == "Bone" else joints,
        mm_per_unit=stated_unit(facts.get("Length Units", "")),
        usual_up="y",
        rate=stated_rate(facts.get("Export Frame Rate", facts.get("Capture Frame Rate", ""))),
        frames=values[:, 0],
        times=values[:, 1],
        seconds_per_tick=1,
    )


def _name_hip(bone: str) -> str:
    """Rename `Ann:Ann` to `Ann:Hip`, as Motive 3 names the hip bone after its skeleton."""
    subject, _, name = bone.rpartition(":")
    return f"{subject}:Hip" if subject == name else bone
