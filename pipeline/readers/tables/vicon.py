"""Vicon Nexus's CSV export. Of its sections, such as Devices and Model Outputs, Trajectories holds the markers."""

import re

from posecast.pipeline.readers.recording import Layout, Recording, stated_rate, stated_unit

from .headers import marker_columns
from .table import Rows, Table

TITLE = re.compile(rb'Trajectories[",;\t \r]*\n', re.IGNORECASE)
NEXT_SECTION = re.compile(rb'\n"?(?!Frame\b|FRAME\b)[A-Z]')


def read_vicon(table: Table, layout: Layout) -> Recording:
    if not (title := TITLE.search(table.text)):
        raise table.file.damaged("has no Trajectories section: export the markers' trajectories from Nexus")
    # A later section would have its own "Frame" header, and searching for the byte F is the fastest test for one.
    is_last = table.text.find(b"F", table.text.find(b"Sub Frame", title.end()) + len(b"Sub Frame")) < 0
    end = None if is_last else NEXT_SECTION.search(table.text, title.end())
    table = Table(table.file, table.text, title.end(), end.start() + 1 if end else None)
    if (axes_line := table.find("Frame")) is None:
        raise table.file.damaged("its Trajectories section has no line that starts with Frame")
    delimiter = table.delimiter(axes_line)
    names, axes, units = (table.cells(axes_line + line, delimiter) for line in (-1, 0, 1))
    header, joints, columns = marker_columns(names, axes)
    values, _ = table.columns(Rows(axes_line + 2, delimiter, header, ragged=True), [0, *columns])
    return Recording(
        positions=values[:, 1:].reshape(len(values), len(joints), 3),
        joints=joints,
        mm_per_unit=next(filter(None, map(stated_unit, units)), None),
        usual_up="z",
        rate=stated_rate("".join(table.cells(0, delimiter)[:1])),
        frames=values[:, 0] - 1,
    )
