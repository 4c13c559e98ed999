"""Qualisys Track Manager's TSV export of 3D markers."""

from posecast.pipeline.readers.recording import Layout, Recording, stated_rate

from .table import Rows, Table


def read_qualisys(table: Table, layout: Layout) -> Recording:
    first = table.find(r"-?\d|NULL\b")
    if first is None:
        raise table.file.damaged("holds no frames")
    delimiter = table.delimiter(first)
    facts = {cells[0]: cells[1:] for line in range(first) if (cells := table.cells(line, delimiter))}
    joints = [name for name in facts.get("MARKER_NAMES", ()) if name]
    # The frame number and the time are optional columns.
    leading = ["Frame", "Time"] if len(table.cells(first, delimiter)) >= 3 * len(joints) + 2 else []
    header = [*leading, *(f"{joint} {axis}" for joint in joints for axis in "XYZ")]
    if not joints:
        raise table.file.damaged("names no markers after MARKER_NAMES")
    values, _ = table.columns(Rows(first, delimiter, header, numbered=bool(leading)), range(len(header)))
    return Recording(
        positions=values[:, len(leading) :].reshape(len(values), len(joints), 3),
        joints=joints,
        mm_per_unit=1,
        usual_up="z",
        rate=stated_rate("".join(facts.get("FREQUENCY", [])[:1])),
        frames=values[:, 0] - 1 if leading else None,
    )
