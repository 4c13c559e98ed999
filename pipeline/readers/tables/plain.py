"""CSV that scripts and trackers write: a column for each coordinate of each joint, or a row for each joint."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posecast.core.arrays import Array
from posecast.motion.names import joint_key
from posecast.pipeline.readers.recording import Layout, Recording, UnstatedError, check_size, stated_unit

from . import headers
from .headers import JointColumns, has_position
from .row_keys import find_keys, is_number, read_keys
from .table import MAX_TITLE_LINES, Rows, Table, Words

# Kinect's tracking states and Azure Kinect's confidence levels, where they are written as words.
LEVELS = {"nottracked": 0, "not_tracked": 0, "inferred": 1, "tracked": 2, "low": 1, "medium": 2, "high": 3}
LEVELS |= {"false": 0, "true": 1}


def read_plain(table: Table, layout: Layout) -> Recording:
    first, delimiter, header = _find_header(table, layout) or _stated_header(table, layout)
    joints = _wanted_joints(table, headers.joint_columns(header), layout, first)
    own = {column for joint in joints for columns in joint.fields.values() for column in columns}
    others = {column: name for column, name in enumerate(header) if column not in own}
    keys = find_keys(table, others, table.cells(table.next_filled(first), delimiter), layout, len(joints) == 1)

    wanted = {
        fields: [joint.fields[field][0] for joint in joints if has(joint, fields) for field in fields]
        for fields in ("xyz", "uv", "c")
    }
    numbers = [*wanted["xyz"], *wanted["uv"], *wanted["c"], *keys.numbers]
    rows = Rows(first, delimiter, header, numbered=bool(keys.times or keys.frames))
    values, texts = table.columns(rows, numbers, keys.texts, LEVELS if wanted["c"] else None)
    positions, pixels, confidence, key_values = np.split(values, np.cumsum([len(c) for c in wanted.values()]), axis=1)

    def by_joint(found: Array, fields: str) -> Array:
        having = [has(joint, fields) for joint in joints]
        whole = np.full((len(found), len(joints), len(fields)), np.nan)
        whole[:, having] = found.reshape(len(found), sum(having), len(fields))
        return whole

    recording = Recording(
        positions=positions.reshape(len(values), len(joints), 3),
        joints=[joint.name for joint in joints],
        mm_per_unit=headers.common_unit([header[column] for column in wanted["xyz"]]),
        pixels=by_joint(pixels, "uv") if wanted["uv"] else None,
        confidence=by_joint(confidence, "c")[..., 0] if wanted["c"] else None,
    )
    recording = read_keys(table, recording, keys, header, key_values, texts)
    return recording if keys.joint is None else _gather_joints(table, recording, texts[keys.texts.index(keys.joint)])


def has(joint: JointColumns, fields: str) -> bool:
    return all(field in joint.fields for field in fields)


def _find_header(table: Table, layout: Layout) -> tuple[int, str, list[str]] | None:
    """Return the number of lines above the rows, the delimiter, and a name for each column."""
    for line, text in enumerate(table.lines):
        if not re.search("[xX]", text):
            continue
        delimiter = table.delimiter(line)
        header = table.cells(line, delimiter)
        if sum(cell.lower() == "x" for cell in header) > 1:
            header = _join_header_rows(table, line, delimiter)
        if any(map(has_position, headers.joint_columns(header))):
            below = table.cells(line + 1, delimiter)
            if any(map(stated_unit, below)) and not any(map(is_number, below)):  # a row of units
                units = [*below, *[""] * len(header)]
                return (
                    line + 2,
                    delimiter,
                    [f"{name} {unit}".strip() for name, unit in zip(header, units, strict=False)],
                )
            return line + 1, delimiter, header
    return None


def _join_header_rows(table: Table, line: int, delimiter: str) -> list[str]:
    """Join a header row of bare x, y, z with the joint names above it, as DeepLabCut and pandas write them."""
    axes = table.cells(line, delimiter)
    above = [cells for n in range(line) if any(cells := table.cells(n, delimiter))]
    people, joints = [[], [], *above][-2:]
    names = headers.fill_names(joints, len(axes))
    if people[:1] == ["individuals"]:
        names = [f"{person}:{name}" for person, name in zip(headers.fill_names(people, len(axes)), names, strict=True)]
    if not above:  # the joints have no names, so they are numbered
        names = [f"joint_{count - 1}" for count in np.cumsum([axis.lower() == "x" for axis in axes])]
    start = [axis.lower() for axis in axes].index("x")
    leading = ["frame" if axis == "coords" else axis or name for name, axis in zip(names, axes[:start], strict=False)]
    return [*leading, *(f"{name}_{axis}" for name, axis in zip(names[start:], axes[start:], strict=True))]


def _stated_header(table: Table, layout: Layout) -> tuple[int, str, list[str]]:
    """Name the columns of a file without a header from `columns` in clips.toml."""
    first = table.find(r"-?\.?\d[^a-df-zA-DF-Z]{8}")
    cells = [] if first is None else table.cells(first, table.delimiter(first))
    width = max((column + 1 for column, cell in enumerate(cells) if cell), default=0)
    if first is None or (not layout.columns and (first or width < 6)):
        example = ",".join(f"{[*layout.joints, 'hips'][0]}_{axis}" for axis in "xyz")
        raise table.file.damaged(f"its first {MAX_TITLE_LINES} lines hold no header like {example},... in UTF-8")
    if not layout.columns:
        each = ["x", "y", "z", "confidence"] if _has_levels(cells[width % 4 : width]) else ["x", "y", "z"]
        proposal = [*["time", "", ""][: width % len(each)], each]
        what = f"has {width} columns and no header to give their order (an inner list is repeated for each joint)"
        raise UnstatedError(table.file, what, "columns", proposal)
    single = sum(isinstance(entry, str) for entry in layout.columns)
    repeated = sum(len(entry) for entry in layout.columns if not isinstance(entry, str))
    joints = layout.joints or [f"joint_{number}" for number in range((width - single) // max(repeated, 1))]
    header: list[str] = []
    for entry in layout.columns:
        header += [entry] if isinstance(entry, str) else [f"{joint}_{field}" for joint in joints for field in entry]
    if not width <= len(header) <= len(cells):
        raise table.file.damaged(f"has {width} columns, and `columns` in clips.toml makes {len(header)}", first + 1)
    return first, table.delimiter(first), header


def _has_levels(cells: Sequence[str]) -> bool:
    """Tell whether every fourth cell could be a confidence or a tracking state."""
    return all(re.fullmatch(r"0(?:[.,]\d*)?|[123](?:[.,]0*)?", cell) for cell in cells[3::4])


def _wanted_joints(table: Table, found: list[JointColumns], layout: Layout, line: int) -> list[JointColumns]:
    """Return the joints that clips.toml names if the header has them all, and otherwise every joint."""
    keys = {joint_key(joint) for joint in layout.joints}
    named = [joint for joint in found if joint_key(joint.name) in keys]
    is_whole = bool(keys) and keys == {joint_key(joint.name) for joint in named}
    joints = named if is_whole else [joint for joint in found if has_position(joint)]
    if not joints:
        raise table.file.damaged("`columns` in clips.toml names no x, y and z")
    for joint in joints:
        for axis in "xyz":
            if (count := len(joint.fields.get(axis, ()))) != 1:
                raise table.file.damaged(f"the header needs one column {joint.name}_{axis}, and has {count}", line)
    return joints


def _gather_joints(table: Table, rows: Recording, names: Words) -> Recording:
    """Pivot long format, with a row for each joint, to wide format, with a row for each body at each moment."""
    spellings: dict[str, str] = {}
    cells = [spellings.setdefault(headers.column_key(cell), cell) for cell in names.cells]
    joints = list(spellings.values())
    if all(joint.isdecimal() and len(joint) < 9 for joint in joints):
        joints.sort(key=int)
    numbers = {joint: number for number, joint in enumerate(joints)}
    joint = np.array([numbers[name] for name in cells], np.intp)[names.codes]
    moment = rows.frames if rows.frames is not None else rows.times
    if moment is None:
        raise table.file.damaged("has a row for each joint, and no frame or time column to tell which belong together")
    # The joints of a pose usually follow each other, so only the first row of each such run is sorted.
    is_new = np.ones(len(joint), bool)
    is_new[1:] = moment[1:] != moment[:-1]
    if rows.bodies is not None:
        is_new[1:] |= rows.bodies[1:] != rows.bodies[:-1]
    starts = np.flatnonzero(is_new)
    keys = np.unique(moment[starts], return_inverse=True)[1]
    if rows.bodies is not None:
        keys = keys * len(keys) + np.unique(rows.bodies[starts], return_inverse=True)[1]
    _, first, run = np.unique(keys, return_index=True, return_inverse=True)
    first, row = starts[first], np.repeat(run, np.diff(starts, append=len(joint)))
    check_size(table.file, len(first), len(joints))
    places = row * len(joints) + joint
    is_in_order = len(places) == len(first) * len(joints) and bool((np.diff(places) == 1).all())
    if not is_in_order and np.bincount(places).max(initial=0) > 1:
        raise table.file.damaged("lists a joint twice in one frame: if it shows several people, state body_column")

    def spread(values: Array) -> Array:
        if is_in_order:
            return values.reshape(len(first), len(joints), *values.shape[2:])
        whole = np.full((len(first), len(joints), *values.shape[2:]), np.nan)
        whole[row, joint] = values[:, 0]
        return whole

    return replace(
        rows,
        joints=joints,
        positions=spread(rows.positions),
        pixels=None if rows.pixels is None else spread(rows.pixels),
        confidence=None if rows.confidence is None else spread(rows.confidence),
        times=None if rows.times is None else rows.times[first],
        frames=None if rows.frames is None else rows.frames[first],
        bodies=None if rows.bodies is None else rows.bodies[first],
    )
