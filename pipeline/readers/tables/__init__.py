"""Recordings as delimited text. A tool's own layout is one file here and one line in `LAYOUTS`."""

from posecast.pipeline.readers.recording import Layout, Recording
from posecast.pipeline.sources.raw import RawFile

from .motive import read_motive
from .plain import read_plain
from .qualisys import read_qualisys
from .table import Table
from .trc import read_trc_table
from .vicon import read_vicon

# Each layout, by a pattern that one of its first lines starts with.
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
