"""Delimited text: its first lines as cells, and chosen columns of the rows below them as arrays."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from posecast.core.arrays import Array
from posecast.pipeline.readers.recording import MAX_JOINT_FRAMES, MAX_MB, check_size
from posecast.pipeline.sources.raw import RawFile

MAX_TITLE_LINES, MAX_LINE_BYTES, MAX_COLUMNS = 60, 1 << 20, 40_000
DELIMITERS = "\t;,"
MISSING = ("", "na", "n/a", "#n/a", "null", "none", "nan", "-nan(ind)")


@dataclass(frozen=True)
class Rows:
    """Where the rows of a table are, and what they may look like."""

    first: int  # the number of lines above the first data row
    delimiter: str
    header: Sequence[str]  # the columns' names, for messages
    numbered: bool = True  # a row states its time or frame, so an empty row is only spacing
    ragged: bool = False  # a row may leave out its last cells when they are empty


class Words(NamedTuple):
    """A column of text: its distinct cells as they first appear, and each row's index among them."""

    cells: list[str]
    codes: Array

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Words":
        numbers: dict[str, int] = {}
        codes = [numbers.setdefault(cell.strip(), len(numbers)) for cell in cells]
        return cls(list(numbers), np.array(codes, np.intp))


class Table:
    """A delimited table in `text[start:end]`. `lines` holds its first lines, decoded, to find the header in."""

    def __init__(self, file: RawFile, text: bytes, start: int = 0, end: int | None = None) -> None:
        self.file, self.text, self._end, self._skipped = file, text, end, text.count(b"\n", 0, start)
        top = io.BytesIO(text)
        top.seek(start)
        lines = [line for _ in range(MAX_TITLE_LINES) if (line := top.readline(MAX_LINE_BYTES))]
        if any(len(line) == MAX_LINE_BYTES for line in lines):
            raise file.damaged(f"has a line over the limit of {MAX_LINE_BYTES >> 20} MB")
        self._starts = np.cumsum([start, *map(len, lines)]).tolist()
        self.lines = [line.decode(errors="replace").rstrip("\r\n") for line in lines]

    @classmethod
    def read(cls, file: RawFile) -> Self:
        text = file.read(MAX_MB).removeprefix(codecs.BOM_UTF8)
        if b"\0" in text[:1000]:
            raise file.damaged("is not text in UTF-8: save it with that encoding")
        return cls(file, text if b"\n" in text else text.replace(b"\r", b"\n"))

    def find(self, pattern: str) -> int | None:
        """Return the index of the first of `lines` that starts with `pattern`."""
        start = re.compile(f'[ "]*(?:{pattern})', re.IGNORECASE)
        return next((index for index, line in enumerate(self.lines) if start.match(line)), None)

    def delimiter(self, index: int) -> str:
        """Return the delimiter of a line. Beside tabs or semicolons, commas are decimal marks."""
        counts = {mark: self.lines[index].count(mark) for mark in DELIMITERS}
        return next(mark for mark in DELIMITERS if 2 * counts[mark] >= max(counts.values()))

    def cells(self, index: int, delimiter: str) -> list[str]:
        """Return the cells of `lines[index]`, or an empty list if there is no such line."""
        line = self.lines[index] if 0 <= index < len(self.lines) else ""
        if line.count(delimiter) > MAX_COLUMNS:
            raise self.file.damaged(f"has more than the limit of {MAX_COLUMNS} columns", self._skipped + index + 1)
        try:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        except csv.Error as error:
            raise self.file.damaged(f"is not CSV ({error})", self._skipped + index + 1) from None

    def next_filled(self, index: int) -> int:
        """Return the index of the first line from `index` on that holds more than delimiters."""
        filled = (n for n in range(index, len(self.lines)) if self.lines[n].strip(f'{DELIMITERS} "'))
        return next(filled, len(self.lines))

    def columns(
        self, rows: Rows, numbers: Sequence[int], texts: Sequence[int] = (), levels: Mapping[str, float] | None = None
    ) -> tuple[Array, list[Words]]:
        """Return the columns `numbers` as (rows, columns), with NaN for empty cells, and each of `texts` as words.

        `levels` maps words that may appear in a numeric column, such as "tracked", to numbers.
        """
        first = self.next_filled(rows.first)
        body = memoryview(self.text)[self._starts[first] : self._end]
        joints = len(numbers) // 3
        if len(body) > 3 * MAX_JOINT_FRAMES:  # fewer bytes cannot make regular rows that are over the limit
            check_size(self.file, self.text.count(b"\n", self._starts[first], self._end), joints)
        check_size(self.file, 0, joints)
        with suppress(ValueError, KeyError):
            return _parse_regular(body, rows, self.cells(first, rows.delimiter), numbers, texts)
        # Arrow failed on an irregular row without giving its line number, so the rows are parsed one by one.
        check_size(self.file, self.text.count(b"\n", self._starts[first], self._end), joints)
        values, strings = [], []
        for line, row, decimal_comma in self._checked_rows(body, rows, self._skipped + first, numbers, texts):
            cells = [row[column].replace(",", ".") if decimal_comma else row[column] for column in numbers]
            try:
                values.append(np.array([cell or "nan" for cell in cells], np.float64))
            except ValueError:
                named = zip(cells, (rows.header[column] for column in numbers), strict=True)
                values.append(np.array([self._number(cell, name, line, levels or {}) for cell, name in named]))
            strings.append([row[column] for column in texts])
        words = [Words.of([cells[n] for cells in strings]) for n in range(len(texts))]
        return np.array(values).reshape(len(values), len(numbers)), words

    def _checked_rows(
        self, body: memoryview, rows: Rows, above: int, numbers: Sequence[int], texts: Sequence[int]
    ) -> Iterator[tuple[int, list[str], bool]]:
        """Yield each row's line number, its cells, and whether it has decimal commas."""
        lines = io.TextIOWrapper(io.BytesIO(body), "utf-8", errors="replace", newline="")
        width, needed = len(rows.header), max([*numbers, *texts]) + 1
        marks: set[str] = set()  # the decimal marks so far
        empty_line = 0
        try:
            for line, row in enumerate(csv.reader(lines, delimiter=rows.delimiter, skipinitialspace=True), above + 1):
                if not "".join(row).strip():
                    empty_line = empty_line or (line if len(row) > 1 and not rows.numbered else 0)
                    continue
                if empty_line:
                    raise self.file.damaged(
                        "a row of empty cells may be a lost frame or mere spacing: write nan in it, delete it, "
                        "or add a frame column",
                        empty_line,
                    )
                # Scripts often write only the frame number when they see nobody.
                may_be_short = rows.ragged or (rows.numbered and len(row) <= 3 < needed)
                if (len(row) < needed and not may_be_short) or "".join(row[width:]).strip():
                    raise self.file.damaged(f"has {len(row)} cells, and the header {width}", line)
                row += [""] * (needed - len(row))
                if rows.delimiter != ",":
                    joined = "".join(row[column] for column in numbers)
                    marks.update(mark for mark in ".," if mark in joined)
                if len(marks) > 1:
                    raise self.file.damaged("numbers use both . and , so either may be the decimal mark: use one", line)
                yield line, row, "," in marks
        except csv.Error as error:
            raise self.file.damaged(f"is not CSV ({error})") from None

    def _number(self, cell: str, column: str, line: int, levels: Mapping[str, float]) -> float:
        word = cell.strip().casefold()
        try:
            return levels[word] if word in levels else np.nan if word in MISSING else float(cell)
        except ValueError:
            raise self.file.damaged(f"{column} is {cell[:40]!r}, which is not a plain number", line) from None


def _parse_regular(
    body: memoryview, rows: Rows, first: list[str], numbers: Sequence[int], texts: Sequence[int]
) -> tuple[Array, list[Words]]:
    """Read rows that are all as wide as `first` with Arrow. Other rows raise ValueError or KeyError."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    names = [str(column) for column in range(len(first))]
    kinds = dict.fromkeys(map(str, numbers), pa.float64()) | dict.fromkeys(map(str, texts), pa.string())
    kinds |= dict.fromkeys(names[len(rows.header) :], pa.null())
    comma = rows.delimiter != "," and any("," in first[column] for column in numbers if column < len(first))
    table = arrow.read_csv(
        pa.py_buffer(body),
        arrow.ReadOptions(use_threads=False, column_names=names, block_size=MAX_LINE_BYTES),
        arrow.ParseOptions(delimiter=rows.delimiter),
        arrow.ConvertOptions(
            include_columns=list(kinds), column_types=kinds, null_values=[""], decimal_point="," if comma else "."
        ),
    )
    chosen = table.select(list(map(str, numbers)))
    values = np.empty((len(table), len(numbers)), order="F")
    np.concatenate([batch.to_tensor(null_to_nan=True, row_major=False) for batch in chosen.to_batches()], out=values)
    if all(column.null_count for column in chosen.columns) and np.isnan(values).all(axis=1).any():
        raise ValueError("a row may be empty")
    words = []
    for column in texts:
        encoded = table[str(column)].combine_chunks().dictionary_encode()
        cells, codes = Words.of(encoded.dictionary.to_pylist())
        words.append(Words(cells, codes[encoded.indices.to_numpy()]))
    return values, words
