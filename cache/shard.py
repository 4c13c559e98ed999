"""One HDF5 shard: the arrays of some clips, end to end, with a checksum for each. See docs/shards.md."""

import hashlib
import io
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.core.errors import DamagedShardError
from posecast.core.files import check_format, write_atomically
from posecast.core.hashing import checksum, fingerprint

if TYPE_CHECKING:
    import h5py

FORMAT = 1
FIRST_VERSION = "1"  # of a stage's method; shards that state no version have it

State = Literal["ok", "damaged", "gone", "waiting"]

_TEXT_COLUMNS = ("inputs", "sources", "state", "problem", "version")
_INDEX = np.dtype([("start", "<i8"), ("stop", "<i8"), ("crc32", "<u4")])
_ABSENT = (-1, -1, 0)
_HELD = "held_"


@dataclass(kw_only=True)
class Record:
    """One stage's result for one clip.

    `state` is "damaged" for bad input, "gone" for a source that was deleted before it was read, and
    "waiting" for a clip that an earlier stage lacks. `held` is earlier work that readers must not use.
    """

    inputs: str  # hash of everything that the arrays were computed from
    sources: str = ""  # names and fingerprints of the raw files among those inputs
    state: State = "ok"
    problem: str = ""
    version: str = FIRST_VERSION  # of the method that made the arrays
    arrays: Arrays = field(default_factory=dict)
    held: Arrays = field(default_factory=dict)
    checksums: dict[str, int] = field(default_factory=dict)  # of all arrays, also those not loaded


@dataclass(frozen=True)
class Header:
    inputs: str  # hash of everything that the shard was computed from
    digest: str  # hash of its tables, and so of its contents
    problems: int  # clips that are damaged or gone
    version: str = FIRST_VERSION  # the stage version that made all its clips, or "mixed"


@dataclass(frozen=True)
class Place:
    """The location of a contiguous array in a shard file, for memory-mapping."""

    path: Path
    identity: tuple[int, ...]  # of the file that was verified
    offset: int
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Shard:
    header: Header
    about: dict[str, Any]
    records: dict[str, Record]
    starts: dict[str, dict[str, int]]  # array -> clip -> first row
    places: dict[str, Place]


def file_identity(descriptor: int) -> tuple[int, ...]:
    stat = os.fstat(descriptor)
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def write_shard(
    path: Path, inputs: str, about: Mapping[str, Any], records: Mapping[str, Record], version: str = FIRST_VERSION
) -> None:
    """Write `records`, by clip name, as the shard `path`. A file that already has this content is left alone."""
    import h5py

    tables = {"clips": _clip_table(records)}
    clips = [r.arrays | {_HELD + name: array for name, array in r.held.items()} for r in records.values()]
    names = sorted({name for arrays in clips for name in arrays})
    for name in names:
        tables[f"index/{name}"] = _index_table([arrays.get(name) for arrays in clips])
    problems = sum(bool(record.problem) for record in records.values())
    is_current = all(record.version == version for record in records.values() if record.state == "ok")
    header = Header(inputs, _digest(tables), problems, version if is_current else "mixed")
    if read_header(path) == header:
        return
    # Built in memory because HDF5 copes badly with a write that fails. Layout 1.10 checksums its metadata.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs["format"] = FORMAT
        file.attrs["problems"] = header.problems
        texts = {"inputs": inputs, "digest": header.digest, "version": header.version, "about": json.dumps(about)}
        for key, text in texts.items():
            file.attrs[key] = np.bytes_(text)
        for name, table in tables.items():
            file[name] = table
        for name in names:
            pieces = [arrays[name] for arrays in clips if name in arrays]
            file[name] = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
    write_atomically(path, image.getvalue())
    _damage_mark(path).unlink(missing_ok=True)


def read_header(path: Path) -> Header | None:
    """Return the header of the shard `path`, or None if the shard is absent, unreadable or known to be damaged."""
    if not path.exists() or _damage_mark(path).exists():
        return None
    try:
        with _open(path) as (file, _):
            return _header(file)
    except DamagedShardError:
        return None


def read_shard(path: Path, only: Collection[str] | None = None, *, salvage: bool = False) -> Shard:
    """Load the arrays named in `only`, or all, and verify them.

    Damage raises `DamagedShardError`; with `salvage`, clips with a wrong checksum are left out instead.
    """
    with _open(path) as (file, identity):
        header = _header(file)
        names = sorted(file["index"]) if "index" in file else []
        tables = {key: file[key][()] for key in ["clips", *(f"index/{name}" for name in names)]}
        if _digest(tables) != header.digest:
            raise ValueError("the shard's tables have a wrong checksum")
        columns = tables["clips"].dtype.names[1:]
        records = {
            _text(name): Record(**dict(zip(columns, map(_text, row), strict=True)))
            for name, *row in tables["clips"].tolist()
        }
        shard = Shard(header, json.loads(file.attrs["about"]), records, {}, {})
        wrong = set()
        for name in names:
            rows = file[name][()] if only is None or name in only else None
            shard.starts[name] = {}
            for clip, (start, stop, crc) in zip(records, tables[f"index/{name}"].tolist(), strict=True):
                if start < 0:
                    continue
                is_held = name.startswith(_HELD)
                if not is_held:
                    shard.starts[name][clip], records[clip].checksums[name] = start, crc
                if rows is not None:
                    arrays = records[clip].held if is_held else records[clip].arrays
                    arrays[name.removeprefix(_HELD)] = rows[start:stop]
                    if checksum(rows[start:stop]) != crc:
                        wrong.add(clip)
            if rows is not None and rows.size:
                shard.places[name] = Place(path, identity, file[name].id.get_offset(), rows.dtype.str, rows.shape)
        if wrong and not salvage:
            raise ValueError(f"clip {min(wrong)} has a wrong checksum")
    for clip in wrong:
        del records[clip]
    return shard


@contextmanager
def _open(path: Path) -> "Iterator[tuple[h5py.File, tuple[int, ...]]]":
    """Yield the open shard and its `file_identity`. An error in reading it marks it as damaged, to be rebuilt."""
    import h5py  # imported late, as it would take a fifth of the time of `posecast --help`

    try:
        # Through a file object HDF5 takes no lock, which fails on many network file systems. With `locking=False`
        # it would refuse a file that the caller has open too.
        with path.open("rb") as content, h5py.File(content, "r") as file:
            check_format(int(file.attrs["format"]), FORMAT, path)
            yield file, file_identity(content.fileno())
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, not the file's
            raise
        with suppress(OSError):
            _damage_mark(path).touch()
        raise DamagedShardError(f"{path} is damaged ({error}); `posecast prepare` rebuilds it") from error


def _damage_mark(path: Path) -> Path:
    return path.with_name(path.name + ".damaged")


def _header(file: "h5py.File") -> Header:
    stored = file.attrs
    version = _text(stored["version"]) if "version" in stored else FIRST_VERSION
    return Header(_text(stored["inputs"]), _text(stored["digest"]), int(stored["problems"]), version)


def _text(stored: bytes) -> Any:
    return stored.decode(errors="surrogateescape")


def _clip_table(records: Mapping[str, Record]) -> Array:
    columns = {"name": list(records)}
    columns |= {key: [getattr(record, key) for record in records.values()] for key in _TEXT_COLUMNS}
    encoded = [np.array([t.encode(errors="surrogateescape") for t in c], "S") for c in columns.values()]
    return np.rec.fromarrays(encoded, [(key, text.dtype) for key, text in zip(columns, encoded, strict=True)])


def _index_table(arrays: list[Array | None]) -> Array:
    rows, start = [], 0
    for array in arrays:
        if array is None:
            rows.append(_ABSENT)
        else:
            rows.append((start, start + len(array), checksum(array)))
            start += len(array)
    return np.array(rows, _INDEX)


def _digest(tables: Mapping[str, Array]) -> str:
    return fingerprint({name: hashlib.sha256(table.tobytes()).hexdigest() for name, table in tables.items()})
