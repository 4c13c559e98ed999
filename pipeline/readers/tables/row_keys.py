"""The key columns, which identify a row: its time, its frame number, its body and, in long format, its joint."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from posecast.core.arrays import Array
from posecast.pipeline.readers.recording import Layout, Recording

from . import headers
from .headers import column_key
from .table import MISSING, Table, Words

TIME_OF_DAY = re.compile(r"(?:(\d{1,4}):)?(\d\d?):(\d\d?(?:[.,]\d+)?)")


@dataclass(frozen=True)
class Keys:
    """The columns whose names suggest a time, frame, body or joint. `read_keys` chooses among them by their values."""

    times: list[int]
    frames: list[int]
    bodies: list[int]
    indexes: list[int]  # pandas' row labels, which keep the holes of dropped rows
    ids: list[int]  # a bare `id` may number the rows or the bodies
    joint: int | None
    texts: list[int]  # the key columns that are read as strings

    @property
    def numbers(self) -> list[int]:
        return [column for column in dict.fromkeys([*self.times, *self.frames]) if column not in self.texts]


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?", cell))


def find_keys(table: Table, names: Mapping[int, str], first_row: Sequence[str], layout: Layout, long: bool) -> Keys:
    """Find the key columns among `names`. `long` means a single x, y and z, so each row may be one joint."""

    def find(stated: str | None, fits: Callable[[str], object]) -> list[int]:
        if stated is None:
            return [column for column, name in names.items() if fits(name)]
        found = [column for column, name in names.items() if stated and column_key(name) == column_key(stated)]
        if stated and not found:
            raise table.file.damaged(f"has no column {stated!r}, which clips.toml names")
        return found

    def keyed(pattern: re.Pattern[str]) -> Callable[[str], object]:
        return lambda name: pattern.fullmatch(column_key(name))

    times, frames = find(layout.time_column, headers.is_time), find(layout.frame_column, keyed(headers.FRAME))
    bodies = find(layout.body_column, keyed(headers.BODY))
    indexes = [0] if layout.frame_column is None and 0 in find(None, keyed(headers.INDEX)) and not long else []
    ids = find(None, keyed(re.compile("id"))) if layout.body_column is None else []
    numeric = {column for column, cell in enumerate(first_row) if cell.lower() in MISSING or is_number(cell)}
    worded = [
        column for column in names if column < len(first_row) and column not in {*numeric, *times, *frames, *bodies}
    ]
    joints = ([*find(None, keyed(headers.JOINT)), *ids] or worded[-1:]) if long else []
    joint = min(joints, key=numeric.__contains__, default=None)  # names say more than numbers
    ids = [column for column in ids if column != joint and not long]
    texts = {*bodies, *indexes, *ids, *({*times, *frames} - numeric), *([] if joint is None else [joint])}
    return Keys(times, frames, bodies, indexes, ids, joint, sorted(texts))


def read_keys(
    table: Table, recording: Recording, keys: Keys, header: Sequence[str], numbers: Array, texts: Sequence[Words]
) -> Recording:
    """Add times, frame numbers and body IDs to a recording, from the columns `keys.numbers` and `keys.texts`."""
    values, words = dict(zip(keys.numbers, numbers.T, strict=True)), dict(zip(keys.texts, texts, strict=True))
    _, frames = _best({c: values[c] if c in values else _frame_numbers(words[c]) for c in keys.frames})
    stamps = {c: values[c] if c in values else _times(words[c]) for c in keys.times}
    column, times = _best(stamps)
    unit = None if column is None else headers.seconds_per_tick(header[column])
    if column in words and not is_number(words[column].cells[0]):  # times of day, or dates
        unit = 1.0
    by_unit = {headers.seconds_per_tick(header[column]): ticks for column, ticks in stamps.items()}
    whole, part = by_unit.get(1.0), by_unit.get(1e-9)
    if whole is not None and part is not None and (whole == whole.round()).all() and (part < 1e9).all():
        times, unit = whole + part / 1e9, 1.0  # ROS splits its stamps into seconds and nanoseconds
    unread = [column for column, ticks in stamps.items() if ticks is None and len(words[column].cells) > 1]
    if unread and times is None and frames is None:
        raise table.file.damaged(
            f"its time column {header[unread[0]]!r} holds {words[unread[0]].cells[0][:40]!r} and the like, which is no "
            'number, time of day or ISO date: correct it, or ignore it with time_column = "" in clips.toml'
        )

    candidates = [words[column] for column in keys.bodies]
    moments = frames if frames is not None else times
    if keys.ids and moments is not None and len(np.unique(moments)) < len(moments):
        candidates += [words[column] for column in keys.ids if len(words[column].cells) < len(moments)]
    ids = max(candidates, key=lambda ids: len(ids.cells), default=None)
    if moments is None and keys.indexes and (ids is None or len(ids.cells) == 1):
        index = _frame_numbers(words[keys.indexes[0]])
        if index is not None and len(steps := np.diff(index)) and steps.min() == 1 == np.median(steps):
            frames = index
    return replace(recording, times=times, seconds_per_tick=unit, frames=frames, bodies=ids and _body_ids(ids))


def _best(columns: Mapping[int, Array | None]) -> tuple[int | None, Array | None]:
    """Choose the column that rises most often. A constant column, such as a starting time, is never chosen."""
    with np.errstate(invalid="ignore"):
        steps = {column: np.diff(values) for column, values in columns.items() if values is not None}
    rises = {column: (s > 0).sum() - (s < 0).sum() for column, s in steps.items() if (np.abs(s) > 0).any()}
    best = max(rises, key=rises.__getitem__, default=None)
    return best, None if best is None else columns[best]


def _frame_numbers(words: Words) -> Array | None:
    """Return the last number in each cell, such as 12 in `img_0012.png`, or None if some cell has no number."""
    found = [re.findall(r"\d{1,15}", re.sub(r"\.\w+$", "", cell)) for cell in words.cells]
    return np.array([float(numbers[-1]) for numbers in found])[words.codes] if all(found) else None


def _times(words: Words) -> Array | None:
    """Parse a time column: numbers stay as they are, times of day and ISO dates become seconds. None if that fails."""
    try:
        return np.array([_seconds(cell) for cell in words.cells])[words.codes]
    except (ValueError, OverflowError):
        return None


def _seconds(cell: str) -> float:
    if not cell or is_number(cell):
        return float(cell.replace(",", ".") or "nan")
    if clock := TIME_OF_DAY.fullmatch(cell):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    moment = datetime.fromisoformat(cell.replace("/", "-"))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _body_ids(words: Words) -> Array:
    """Return body IDs as uint64, which keeps Kinect's 17 digits exact. Other labels are numbered as they appear."""
    labels = [cell.removesuffix(".0") for cell in words.cells]
    if not all(label.isdecimal() and len(label) < 20 for label in labels):
        return words.codes.astype(np.uint64)
    return np.array([int(label) for label in labels], np.uint64)[words.codes]
