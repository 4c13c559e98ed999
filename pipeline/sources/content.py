"""Telling whether two raw files have the same content, while reading as little of them as possible."""

import zlib
from contextlib import suppress
from pathlib import Path

from posecast.cache.manifest import Copy, FileEntry

MAX_CRC_BYTES = 512 << 20  # a larger file is over every reader's limit, or a video
SAMPLES, SAMPLE_BYTES = 8, 4096


def loose_copy(folder: Path, path: Path) -> Copy:
    stat = path.stat()
    inode = f"{stat.st_ino}:{stat.st_ctime_ns}"
    return Copy(str(folder), str(path.relative_to(folder)), stat.st_size, None, stat.st_mtime_ns, inode)


def with_checksum(copy: Copy, whole: bool) -> Copy:
    """Return a loose file's entry with the CRC of all of it if `whole`, or else of some pieces."""
    path = Path(copy.source, copy.member)
    with suppress(OSError):  # the stage that reads the file names the cause
        if whole:
            return copy if copy.crc32 is not None else copy._replace(crc32=file_crc32(path))
        crc = 0
        with path.open("rb", buffering=0) as file:
            for number in range(SAMPLES):
                file.seek(max(copy.size - SAMPLE_BYTES, 0) * number // (SAMPLES - 1))
                crc = zlib.crc32(file.read(SAMPLE_BYTES), crc)
        return copy._replace(sample_crc32=crc)
    return copy


def file_crc32(path: Path) -> int:
    crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def same_content(a: Copy, b: Copy) -> bool:
    if a.crc32 is not None and b.crc32 is not None:
        return (a.size, a.crc32) == (b.size, b.crc32)
    return (a.size, a.mtime_ns) == (b.size, b.mtime_ns) and len({a.sample_crc32, b.sample_crc32} - {None}) < 2


def merge_copies(copies: list[Copy], before: FileEntry | None) -> FileEntry:
    """Return the manifest entry for a file's `copies`. The fingerprint of `before` is kept if the content is equal."""
    old = Copy(*before["copies"][0]) if before else None
    if len(copies) > 1 or (old and old.crc32 is not None and old.size == copies[0].size):
        copies = [with_checksum(copy, whole=True) for copy in copies]
    conflict = len({(copy.size, copy.crc32) for copy in copies if copy.crc32 is not None}) > 1
    # The first copy is always one that the fingerprint stands for.
    if before and old and (same := [copy for copy in copies if same_content(copy, old)]):
        mark, copies = before["fingerprint"], same + [copy for copy in copies if copy not in same]
    elif (first := copies[0]).crc32 is not None:
        mark = f"{first.size}:{first.crc32:08x}"
    else:
        mark = f"{first.size}:{first.mtime_ns}:{first.sample_crc32 or 0:08x}"
    return FileEntry(fingerprint=mark, copies=[list(copy) for copy in copies], conflict=conflict)
