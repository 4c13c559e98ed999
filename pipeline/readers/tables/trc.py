"""Track Row Column files, as OpenSim, Pose2Sim and Motion Analysis write them."""

import re

from posecast.pipeline.readers.recording import Layout, Recording, stated_rate, stated_unit
from posecast.pipeline.sources.raw import RawFile

from .table import Rows, Table


def read_trc(file: RawFile, layout: Layout) -> Recording:
    return read_trc_table(Table.read(file), layout)


def read_trc_table(table: Table, layout: Layout) -> Recording:
    keys, named = table.find("DataRate"), table.find(r"Frame\s*#")
    if keys is None or named is None or named < keys + 2:
        raise table.file.damaged("is not TRC: it has no DataRate line with a Frame# line below it")
    between = r"[,\s]+" if "," in table.lines[keys] else r"[;\s]+"
    stated = (re.split(between, table.lines[line].strip()) for line in (keys, table.next_filled(keys + 1)))
    facts = dict(zip(*stated, strict=False))
    first = next((n for n in range(named + 1, len(table.lines)) if re.match(r'[\s"]*-?\d', table.lines[n])), None)
    if first is None:
        raise table.file.damaged("holds no frames")
    if not re.search("[\t,;]", table.lines[first].strip()):  # its columns are aligned with spaces
        table = Table(table.file, re.sub(rb"(?m)^ +", b"", table.text).replace(b"\t", b" "))
        delimiter = " "
    else:
        delimiter = table.delimiter(first)

    joints = [name for name in table.cells(named, delimiter)[2:] if name]
    if joints and len(joints) % 3 == 0 and all(name[-1].lower() == "xyz"[n % 3] for n, name in enumerate(joints)):
        joints = [name[:-1].rstrip("_. ") for name in joints[::3]]  # each axis has a name of its own
    header = ["Frame#", "Time", *(f"{joint} {axis}" for joint in joints for axis in "XYZ")]
    values, _ = table.columns(Rows(first, delimiter, header, ragged=True), range(len(header)))
    return Recording(
        positions=values[:, 2:].reshape(len(values), len(joints), 3),
        joints=joints,
        mm_per_unit=stated_unit(facts.get("Units", "")),
        rate=stated_rate(facts.get("DataRate", "")),
        frames=values[:, 0],
        times=values[:, 1],
        seconds_per_tick=1,
    )
