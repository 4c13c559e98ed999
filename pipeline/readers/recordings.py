"""A user's joint positions in `.npz` or `.csv`. Both readers give `positions`, and maybe `pixels` and `frame`."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.pipeline.sources.raw import RawFile

MAX_MB = 512
MAX_TITLE_LINES = 50
MISSING = ("", "na", "n/a", "#n/a", "null", "none")  # besides nan


def read_npz(file: RawFile, joints: Sequence[str]) -> Arrays:
    with file.open(MAX_MB) as content:
        try:
            size = sum(info.file_size for info in zipfile.ZipFile(content).infolist())
            if size > MAX_MB << 20:
                raise ValueError(f"it unpacks to {size >> 20} MB, over the limit of {MAX_MB} MB")
            content.seek(0)
            with np.load(content, allow_pickle=False) as stored:
                names = {name: name for name in ("positions", "pixels", "frame") if name in stored}
                names = {"positions": stored.files[0]} if len(stored.files) == 1 else names
                arrays = {key: stored[name].astype(np.float64, casting="same_kind") for key, name in names.items()}
        except Exception as error:  # NumPy's header parser raises errors of many kinds
            raise file.damaged(f"is not a readable .npz of numbers ({error})") from None
    if "positions" not in arrays:
        raise file.damaged("has no array named positions")
    frames = len(arrays["positions"]) if arrays["positions"].ndim else 0
    for name, shape in {"positions": (len(joints), 3), "pixels": (len(joints), 2), "frame": ()}.items():
        if name in arrays:
            if arrays[name].shape not in ((frames, *shape), (frames, int(np.prod(shape)))):
                wanted = ", ".join(map(str, ("frames", *shape)))
                raise file.damaged(f"{name} has the shape {arrays[name].shape}, not ({wanted})")
            arrays[name] = arrays[name].reshape(frames, *shape)
    return arrays


def read_csv(file: RawFile, joints: Sequence[str]) -> Arrays:
    """Columns are found by name: `hips_x`, `hips_y`, `hips_z`, and optionally `hips_u`, `hips_v` and `frame`."""
    with file.open(MAX_MB) as content:
        lines = io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace", newline="")
        try:
            top = list(islice(lines, MAX_TITLE_LINES))
            above, delimiter, header = _find_header(file, top, joints)
            columns = _find_columns(file, header, joints, above + 1)
            rows = enumerate(csv.reader(chain(top[above + 1 :], lines), delimiter=delimiter), above + 2)
            wanted = [column for group in columns.values() for column in group]
            numbers = _numbers(file, rows, header, wanted, "frame" in columns, decimal_comma=delimiter != ",")
            values = np.fromiter(numbers, np.dtype((np.float64, len(wanted))))
        except csv.Error as error:
            raise file.damaged(f"is not CSV ({error})") from None
    parts = np.split(values, np.cumsum([len(group) for group in columns.values()])[:-1], axis=1)
    shapes = {"positions": (len(joints), 3), "pixels": (len(joints), 2), "frame": ()}
    return {name: part.reshape(len(part), *shapes[name]) for name, part in zip(columns, parts, strict=True)}


def column_key(name: str) -> str:
    """`Left Hand.X` and `left_hand_x` are one column."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _find_header(file: RawFile, top: list[str], joints: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number of lines above the header, its delimiter and its cells."""
    marks = {column_key(joint + "x") for joint in joints}
    for above, line in enumerate(top):
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if marks.intersection(map(column_key, cells)) and "\0" not in line:
                return above, delimiter, cells
    example = ",".join(f"{joints[0]}_{axis}" for axis in "xyz")
    raise file.damaged(f"its first {MAX_TITLE_LINES} lines hold no header like {example},... in UTF-8")


def _find_columns(file: RawFile, header: list[str], joints: Sequence[str], line: int) -> dict[str, list[int]]:
    keys = [column_key(cell) for cell in header]
    groups = {
        "positions": [f"{joint}_{axis}" for joint in joints for axis in "xyz"],
        "pixels": [f"{joint}_{axis}" for joint in joints for axis in "uv"],
        "frame": ["frame"],
    }
    columns = {}
    for group, names in groups.items():
        counts = [keys.count(column_key(name)) for name in names]
        if any(counts):
            for name, times in zip(names, counts, strict=True):
                if times != 1:
                    raise file.damaged(f"the header needs one column {name}, and has {times}", line)
            columns[group] = [keys.index(column_key(name)) for name in names]
    return columns


def _numbers(
    file: RawFile,
    rows: Iterator[tuple[int, list[str]]],
    header: list[str],
    wanted: list[int],
    numbered: bool,
    decimal_comma: bool,
) -> Iterator[Array]:
    marks: set[str] = set()  # decimal marks met so far
    started, unclear = False, 0
    for line, row in rows:
        if not any(map(str.strip, row)):
            if started and len(row) > 1 and not numbered:
                unclear = unclear or line
            continue
        if unclear:
            raise file.damaged(
                "a row of empty cells may be a lost frame or mere spacing: write nan in it, delete it, "
                "or add a frame column",
                unclear,
            )
        if len(row) <= max(wanted) or any(map(str.strip, row[len(header) :])):
            raise file.damaged(f"has {len(row)} cells, and the header {len(header)}", line)
        cells = [row[column] for column in wanted]
        if decimal_comma:
            marks.update(mark for mark in ".," if mark in "".join(cells))
            if len(marks) > 1:
                raise file.damaged("numbers use both . and , so either may be the decimal mark: use one", line)
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            yield np.array(cells, np.float64)
        except ValueError:
            yield np.array([_number(file, c, header[column], line) for c, column in zip(cells, wanted, strict=True)])
        started = True


def _number(file: RawFile, cell: str, column: str, line: int) -> float:
    try:
        return np.nan if cell.strip().casefold() in MISSING else float(cell)
    except ValueError:
        raise file.damaged(f"{column.strip()} is {cell[:40]!r}, which is not a plain number", line) from None
