"""Reading a raw file where it lies: in a folder or inside an archive."""

import lzma
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

from ..cache import PosecastError
from ..cache.files import writing
from ..cache.manifest import Copy, FileEntry
from ..cache.shard import Arrays
from ..cache.status import conflict_message

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)
IN_MEMORY_BYTES = 16 << 20


class DamagedInputError(PosecastError):
    """A raw file that cannot be used. It costs its clip and nothing else."""


class SourceGoneError(PosecastError):
    """A raw file that was deleted before it was read. `kept` is earlier work on it that still holds."""

    kept: Arrays | None = None


@dataclass(frozen=True)
class RawFile:
    entry: FileEntry

    @property
    def copies(self) -> list[Copy]:
        return [Copy(*copy) for copy in self.entry["copies"]]

    def __str__(self) -> str:
        return str(self.copies[0])

    def damaged(self, what: str, line: int | None = None) -> DamagedInputError:
        return DamagedInputError(f"{self}{f', line {line}' if line else ''}: {what}")

    def read(self, limit_mb: int) -> bytes:
        with self.open(limit_mb) as file:
            return file.read()

    def open(self, limit_mb: int) -> IO[bytes]:
        """The first copy that can be read, seekable. An archive member has passed its CRC check."""
        if self.entry["conflict"]:
            raise DamagedInputError(conflict_message(self.entry["copies"]))
        if self.copies[0].size > limit_mb << 20:
            raise self.damaged(f"{self.copies[0].size >> 20} MB is over the limit of {limit_mb} MB")
        failure: PosecastError = SourceGoneError(f"{self} has gone or changed: put it back and run again")
        for copy in self.copies:
            try:
                return _open_member(copy) if copy.mtime_ns is None else _open_loose(copy)
            except (FileNotFoundError, KeyError):
                continue
            except ZIP_ERRORS as error:
                failure = DamagedInputError(f"{copy}: cannot be read ({error}); download it again")
        raise failure


def _open_loose(copy: Copy) -> IO[bytes]:
    path = Path(copy.source, copy.member)
    stat = path.stat()
    if (stat.st_size, stat.st_mtime_ns) != (copy.size, copy.mtime_ns):
        raise FileNotFoundError(path)
    return path.open("rb")


def _open_member(copy: Copy) -> IO[bytes]:
    archive = _zip(copy.source, Path(copy.source).stat().st_ctime_ns)
    info = archive.getinfo(copy.member)
    if (info.file_size, info.CRC) != (copy.size, copy.crc32):
        raise KeyError(copy.member)
    # A compressed member cannot seek, and a video's index is at its end.
    spool = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
    with archive.open(info) as member:
        while block := member.read(1 << 20):
            with writing(Path(tempfile.gettempdir())):
                spool.write(block)
    spool.seek(0)
    return spool


@lru_cache(maxsize=2)
def _zip(path: str, changed_ns: int) -> zipfile.ZipFile:
    """Kept open, because reading the directory of an official archive takes longer than 100 clips."""
    return zipfile.ZipFile(path)


def release_archives() -> None:
    """Close the archives that are kept open, so that deleting one frees its space."""
    _zip.cache_clear()
