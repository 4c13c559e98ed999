"""Rows of numbers in text, read by Arrow's CSV parser."""

import codecs
from collections.abc import Iterable, Sequence

import numpy as np

from posecast.core.arrays import Array
from posecast.pipeline.sources.raw import RawFile


def read_text(file: RawFile, limit_mb: int) -> bytes:
    """Return a text file without its byte-order mark and its trailing white space."""
    text = file.read(limit_mb).removeprefix(codecs.BOM_UTF8).rstrip()
    if not text:
        raise file.damaged("the file is empty")
    return text


def read_numbers(
    file: RawFile, text: bytes, lines: Iterable[int], width: int, columns: Sequence[int] = (), between: str = " "
) -> Array:
    """Return the wanted `columns`, or all, of rows of `width` fields, as float64.

    `between` is the delimiter. `lines` gives each row's line number in `file`, and is used only in error messages.
    """
    columns = columns or range(width)
    if not text:
        return np.empty((0, len(columns)))
    try:
        return _parse(text, width, columns, between)
    except ValueError:
        pass  # loose spacing, or damage
    rows = []
    for row, line in zip(text.removesuffix(b"\n").split(b"\n"), lines, strict=False):
        fields = row.split(between.strip().encode() or None)
        if len(fields) != width:
            raise file.damaged(f"expected {width} numbers, found {len(fields)} in {quote(row)}", line)
        try:
            rows.append(np.array([float(fields[column]) for column in columns]))
        except ValueError:
            raise file.damaged(f"expected only numbers, found {quote(row)}", line) from None
    return np.array(rows)


def quote(text: bytes) -> str:
    """Return the start of a bad line, fit for a message."""
    return repr(text.strip()[:60])[1:] if text.strip() else "an empty line"


def _parse(text: bytes, width: int, columns: Sequence[int], between: str) -> Array:
    import pyarrow as pa
    from pyarrow import csv

    table = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(use_threads=False, column_names=list(map(str, range(width)))),
        csv.ParseOptions(delimiter=between, quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(
            include_columns=list(map(str, columns)),
            column_types=dict.fromkeys(map(str, columns), pa.float64()),
            null_values=[],
        ),
    )
    return np.concatenate([np.asarray(batch.to_tensor()) for batch in table.to_batches()])
