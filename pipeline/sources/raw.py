"""Reading a raw file in place: in a folder or inside an archive."""

import logging
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Self

from posecast.cache.manifest import Copy, FileEntry
from posecast.cache.missing import conflict_message
from posecast.core.arrays import Arrays
from posecast.core.errors import PosecastError
from posecast.core.files import scratch_folder, writing
from posecast.core.hashing import fingerprint

from .archives import READ_ERRORS, explain_failure, is_solid, release_archives, unpack
from .content import file_crc32, loose_copy, same_content, with_checksum

log = logging.getLogger(__name__)

IN_MEMORY_BYTES = 16 << 20


class DamagedInputError(PosecastError):
    """A raw file that cannot be used. Its clip is left out, and the other clips are still prepared."""


class SourceGoneError(PosecastError):
    """A raw file that was deleted before it was read. `kept` holds its earlier results that are still valid."""

    kept: Arrays | None = None


@dataclass(frozen=True)
class RawFile:
    entry: FileEntry
    scratch: Path | None = None  # where `unpacked` has put it, if it lies in a solid archive
    among: int = 1  # the number of clips for each worker, which decides whether to compile the parser

    @classmethod
    def at(cls, copy: Copy) -> Self:
        """Return the RawFile at the location `copy`, for a file that no manifest lists."""
        return cls(FileEntry(fingerprint="", copies=[copy], conflict=False))

    @classmethod
    def loose(cls, path: Path) -> Self:
        return cls.at(loose_copy(path.parent, path))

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
        """Open the first copy that can be read, as a seekable file. An archive member has passed its CRC check."""
        if self.entry["conflict"]:
            raise DamagedInputError(conflict_message(self.entry))
        if self.copies[0].size > limit_mb << 20:
            raise self.damaged(f"its {self.copies[0].size:,} bytes are over the limit of {limit_mb} MB")
        failure: PosecastError = SourceGoneError(f"{self} has gone or changed: put it back and run again")
        for copy in self.copies:
            try:
                return _open_loose(copy) if copy.mtime_ns is not None else self._open_member(copy)
            except (FileNotFoundError, KeyError):
                continue
            except READ_ERRORS as error:
                failure = DamagedInputError(explain_failure(copy, error))
        raise failure

    def _open_member(self, copy: Copy) -> IO[bytes]:
        if self.scratch and is_solid(copy.source) and Path(copy.source).exists():
            path = _scratch_path(self.scratch, copy.source, copy.member)
            with Path(copy.source).open("rb"):  # so that a lack of permission is not taken for damage
                path.touch()
            if (path.stat().st_size, file_crc32(path)) != (copy.size, copy.crc32):
                raise ValueError("the archive is damaged at or before this member")
            return path.open("rb")

        # A compressed member cannot seek, and a video's index is at its end.
        spool, crc = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES), 0  # noqa: SIM115

        def sink(_: str, block: bytes) -> None:
            nonlocal crc
            crc = zlib.crc32(block, crc)
            with writing(Path(tempfile.gettempdir())):
                spool.write(block)

        unpack(copy.source, [copy.member], sink)
        if crc != copy.crc32:
            raise KeyError("not the member that was scanned")
        spool.seek(0)
        return spool


@contextmanager
def unpacked(files: Iterable[RawFile], scratch: Path) -> Iterator[None]:
    """Unpack those of `files` that are in solid (7z) archives into `scratch` for the block, in one pass for each."""
    members = defaultdict(list)
    for copy in (copy for file in files for copy in file.copies):
        if copy.mtime_ns is None and is_solid(copy.source) and Path(copy.source).exists():
            members[copy.source].append(copy.member)

    def sink(source: str, member: str, block: bytes) -> None:
        with writing(scratch), _scratch_path(scratch, source, member).open("ab") as file:
            file.write(block)

    with scratch_folder(scratch):
        for source, names in members.items():
            log.info("unpacking %d files of %s", len(names), source)
            with writing(scratch):
                scratch.mkdir(exist_ok=True)
            with suppress(*READ_ERRORS):  # a member that was not unpacked is reported when it is opened
                unpack(source, names, partial(sink, source))
        try:
            yield
        finally:
            release_archives()


def _scratch_path(scratch: Path, source: str, member: str) -> Path:
    return scratch / fingerprint(source, member)  # not its own name, which may point anywhere


def _open_loose(copy: Copy) -> IO[bytes]:
    path = Path(copy.source, copy.member)
    now = loose_copy(Path(copy.source), path)
    if copy.inode and (now.inode, now.mtime_ns) != (copy.inode, copy.mtime_ns) and now.size == copy.size:
        now = with_checksum(now, whole=copy.crc32 is not None)
    if not same_content(now, copy):
        raise FileNotFoundError(path)
    return path.open("rb")
