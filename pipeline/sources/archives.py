"""Listing and unpacking zip and 7z archives."""

import errno
import lzma
import struct
import threading
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import IO, Any

from posecast.cache.manifest import Copy
from posecast.core.errors import PosecastError

SUFFIXES = (".zip", ".7z")
HEAD_BYTES = 256
# Skeleton text inflates about 3 times and video not at all.
MAX_INFLATION, ANY_INFLATION_BYTES = 200, 64 << 20
READ_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)
BLOCK_BYTES = 1 << 18

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # of a zip member: its signature, and the lengths of the two fields after it
_ZIPFILE_LOCK = threading.Lock()  # in some versions of Python, threads that share a ZipFile read each other's bytes

Listing = Iterator[tuple[Copy, Callable[[], bytes]]]  # each file, and a way to read its first bytes
Sink = Callable[[str, bytes], object]  # takes a member's name and its next bytes


def is_solid(source: str) -> bool:
    """Tell whether reading one member may mean inflating all those before it."""
    return source.lower().endswith(".7z")


def list_archive(path: Path) -> Listing:
    return _list_7z(path) if is_solid(path.name) else _list_zip(path)


def unpack(source: str, members: Collection[str], sink: Sink) -> None:
    """Pass the bytes of `members` to `sink` in one pass, checking their CRCs. It raises `READ_ERRORS`."""
    if is_solid(source):
        _unpack_7z(source, members, sink)
        return
    with _ZIPFILE_LOCK:
        archive = _open_zip(source, Path(source).stat().st_ctime_ns)
    for info in map(archive.getinfo, members):
        _check_inflation(info.file_size, info.compress_size)
        if info.flag_bits & 1:
            raise NotImplementedError("it needs a password")
        if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            _unpack_member(source, info, sink)
            continue
        with _ZIPFILE_LOCK, archive.open(info) as member:
            while block := member.read(BLOCK_BYTES):
                sink(info.filename, block)


def _unpack_member(source: str, info: zipfile.ZipInfo, sink: Sink) -> None:
    """Read a zip member through a file of its own, with ISA-L, which inflates several times as fast as zlib."""
    from isal import isal_zlib

    inflater, crc, size = isal_zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
    with Path(source).open("rb") as file:
        file.seek(info.header_offset)
        signature, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size))
        if signature != b"PK\3\4":
            raise zipfile.BadZipFile("the member's header is damaged")
        file.seek(sum(lengths), 1)
        for start in range(0, info.compress_size, BLOCK_BYTES):
            block = file.read(min(BLOCK_BYTES, info.compress_size - start))
            try:
                if info.compress_type == zipfile.ZIP_DEFLATED:
                    block = inflater.decompress(block, info.file_size - size + 1)
            except isal_zlib.IsalError as error:  # type: ignore[misc]
                raise zlib.error(error) from error
            crc, size = isal_zlib.crc32(block, crc), size + len(block)
            if size > info.file_size:
                break
            sink(info.filename, block)
    if (size, crc) != (info.file_size, info.CRC):
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {info.filename!r}")


def explain_failure(place: object, error: Exception) -> str:
    """Return the message for `error`, met in reading the file `place`, with the remedy that suits its cause."""
    if isinstance(error, PermissionError):
        remedy = "ask its owner for permission to read it"
    elif isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a damaged offset gives EINVAL
        remedy = "check the disk that it lies on, and run again"
    elif isinstance(error, NotImplementedError):  # as for Deflate64, which Windows uses for large files
        remedy = "unpack it with another program"
    else:
        remedy = "it is damaged or incomplete, so fetch it again"
    return f"{place}: cannot be read ({error}); {remedy}"


def release_archives() -> None:
    """Close the archives that are kept open, so that deleting one frees its space."""
    _open_zip.cache_clear()


def read_head(open_file: Callable[[], IO[bytes]]) -> bytes:
    try:
        with open_file() as file:
            return file.read(HEAD_BYTES)
    except READ_ERRORS:
        return b""  # the stage that reads this file will name the damage


def _check_inflation(size: int, packed: int) -> None:
    if size > max(ANY_INFLATION_BYTES, MAX_INFLATION * packed):
        raise ValueError(f"it inflates to {size >> 20} MB, over the limit of {MAX_INFLATION} times its size")


@lru_cache(maxsize=2)
def _open_zip(path: str, changed_ns: int) -> zipfile.ZipFile:
    """Open a zip and keep it open, because reading the directory of an official archive takes longer than 100 clips."""
    return zipfile.ZipFile(path)


def _list_zip(path: Path) -> Listing:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                copy = Copy(str(path), info.filename, info.file_size, info.CRC, None)
                yield copy, partial(read_head, partial(archive.open, info))


def _list_7z(path: Path) -> Listing:
    with _open_7z(str(path)) as archive:
        files = [info for info in archive.list() if info.is_file]
        encrypted = archive.needs_password()
    if encrypted:
        raise NotImplementedError("it needs a password")

    @cache
    def heads() -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        with suppress(*READ_ERRORS):
            names = [info.filename for info in files if info.filename.lower().endswith(".txt")]
            _unpack_7z(str(path), names, lambda name, block: found.setdefault(name, block[:HEAD_BYTES]))
        return found

    for info in files:
        copy = Copy(str(path), info.filename, info.uncompressed, info.crc32 or 0, None)
        yield copy, partial(lambda name: heads().get(name, b""), info.filename)


def _unpack_7z(source: str, members: Collection[str], sink: Sink) -> None:
    from py7zr.io import NullIO, WriterFactory

    class Writer(NullIO):
        def __init__(self, name: str) -> None:
            self.name = name

        def write(self, data: bytes | bytearray) -> int:
            sink(self.name, bytes(data))
            return len(data)

    class Factory(WriterFactory):
        def create(self, filename: str) -> Writer:
            return Writer(names[Path(filename)])

    names = {Path(member): member for member in members}
    with _open_7z(source) as archive:
        archive.extract(targets=list(members), factory=Factory())


@contextmanager
def _open_7z(path: str) -> Iterator[Any]:
    import py7zr

    with Path(path).open("rb") as file:
        try:
            with py7zr.SevenZipFile(file) as archive:
                _check_inflation(sum(info.uncompressed for info in archive.list()), Path(path).stat().st_size)
                yield archive
        except PosecastError:
            raise
        except Exception as error:  # py7zr lets errors of every kind out of a damaged archive
            raise ValueError(f"{type(error).__name__}: {error}") from error
