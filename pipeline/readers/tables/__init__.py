"""Recordings as delimited text. To add a tool's export format, add a file here and a line to `LAYOUTS`."""

from posecast.pipeline.readers.recording import Layout, Recording
from posecast.pipeline.sources.raw import RawFile

from .motive import read_motive
from .plain import read_plain
from .qualisys import read_qualisys
from .table import Table
from .trc import read_trc_table
from .vicon import read_vicon

# Each format's reader, keyed by a pattern that matches the start of one of the file's first lines.
LAYOUTS = {
    "Format Version": read_motive,
    r"Frame\W+Sub\W*Frame": read_vicon,
    "MARKER_NAMES": read_qualisys,
    "PathFileType": read_trc_table,
}


def read_csv(file: RawFile, layout: Layout) -> Recording:
    table = Table.read(file)
    read = next((read for mark, read in LAYOUTS.items() if table.find(mark) is not None), read_plain)
    return read(table, layout)
