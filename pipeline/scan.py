"""Finding the clips in folders and archives, and merging them with those found before."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from ..cache.manifest import ClipEntry, Copy, FileEntry, Manifest, SourceEntry
from .datasets import Dataset
from .raw import ZIP_ERRORS

HEAD_BYTES = 256
Listing = Iterator[tuple[Copy, Callable[[], bytes]]]  # each file, and a way to read its first bytes


def scan(manifest: Manifest, dataset: Dataset) -> None:
    """Bring `sources` and `clips` up to date with what lies under `manifest.raw`.

    An archive that has not changed is not opened. Files that have gone stay listed.
    """
    found: dict[tuple[str, str], list[Copy]] = defaultdict(list)
    sources: dict[str, SourceEntry] = {}
    unchanged = set()
    for source, listing in _sources(manifest.raw):
        stat = source.stat()
        seen_as = None if source.is_dir() else [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        before = manifest.sources.get(str(source))
        if seen_as and before and before["seen_as"] == seen_as and not before["problem"]:
            sources[str(source)] = before
            unchanged.add(str(source))
            continue
        entry = sources.setdefault(str(source), SourceEntry(seen_as=seen_as, ignored=0, problem=""))
        try:
            for copy, head in listing:
                path = PurePosixPath(source.name if seen_as is None else source.stem, copy.member.replace("\\", "/"))
                if not path.name.startswith(".") and (known := dataset.identify(path, head)):
                    found[known].append(copy)
                else:
                    entry["ignored"] += 1
        except ZIP_ERRORS as error:
            entry["problem"] = f"{source}: cannot be read ({error})"
            entry["problem"] += "; if the download is incomplete, fetch it again" if seen_as else ""
    manifest.sources = sources

    for name, clip in manifest.clips.items():
        for role, file in clip["files"].items():
            found[name, role] += [Copy(*copy) for copy in file["copies"] if copy[0] in unchanged]
    for (name, role), copies in sorted(found.items()):
        files = manifest.clips[name]["files"] if name in manifest.clips else {}
        if copies:
            files[role] = _merge(sorted(copies, key=str), files.get(role))
        else:
            files[role]["conflict"] = False
        shard, split, subject = dataset.place(name)
        manifest.clips[name] = ClipEntry(shard=shard, split=split, subject=subject, files=files)


def _sources(raw: list[str]) -> Iterator[tuple[Path, Listing]]:
    """Each archive and each folder under the given paths, once."""
    seen: set[Path] = set()
    for root in (Path(path) for path in raw if Path(path).exists()):
        loose = []
        for path in _walk(root, seen):
            if path.suffix.lower() == ".zip" and not path.name.startswith("."):
                yield path, _list_zip(path)
            else:
                loose.append(path)
        if loose:
            folder = root if root.is_dir() else root.parent
            yield folder, _list_loose(folder, loose)


def _walk(root: Path, seen: set[Path]) -> Iterator[Path]:
    """The files under `root` that are not in `seen`. Follows links, and skips caches of our own."""
    real = root.resolve()
    if real in seen:
        return
    if not root.is_dir():
        seen.add(real)
        yield root
    elif not (root / "manifest.json").exists() or not any(root.glob("parse-*")):
        seen.add(real)
        with os.scandir(root) as entries:
            names = sorted((entry.name, entry.is_dir(), entry.is_file()) for entry in entries)
        for name, is_folder, is_file in names:
            if is_folder or (is_file and name.lower().endswith(".zip")):
                yield from _walk(root / name, seen)
            elif is_file:
                yield root / name


def _list_loose(folder: Path, paths: list[Path]) -> Listing:
    for path in paths:
        stat = path.stat()
        copy = Copy(str(folder), str(path.relative_to(folder)), stat.st_size, None, stat.st_mtime_ns)
        yield copy, partial(_head, partial(path.open, "rb"))


def _list_zip(path: Path) -> Listing:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                copy = Copy(str(path), info.filename, info.file_size, info.CRC, None)
                yield copy, partial(_head, partial(archive.open, info))


def _head(open_file: Callable[[], IO[bytes]]) -> bytes:
    try:
        with open_file() as file:
            return file.read(HEAD_BYTES)
    except ZIP_ERRORS:
        return b""  # the stage that reads this file will name the damage


def _merge(copies: list[Copy], before: FileEntry | None) -> FileEntry:
    """One entry for the copies of a file. It keeps its fingerprint for as long as its content lasts."""
    old = [Copy(*copy) for copy in before["copies"]] if before else []
    known = {copy._replace(crc32=None): copy for copy in old if copy.mtime_ns is not None}
    copies = list(dict.fromkeys(known.get(copy, copy) for copy in copies))
    if len(copies) > 1 or any(o.crc32 is not None and o.size == copies[0].size for o in old):
        copies = [copy if copy.crc32 is not None else _with_crc(copy) for copy in copies]
    conflict = len({(copy.size, copy.crc32) for copy in copies}) > 1
    first = copies[0]
    fingerprint = f"{first.size}:" + (f"{first.mtime_ns}" if first.crc32 is None else f"{first.crc32:08x}")
    if before:
        # The first copy is always one that the fingerprint stands for.
        same = [copy for copy in copies if _same_content(copy, old[0])]
        if same:
            fingerprint, copies = before["fingerprint"], same + [c for c in copies if c not in same]
    return FileEntry(fingerprint=fingerprint, copies=[list(copy) for copy in copies], conflict=conflict)


def _same_content(a: Copy, b: Copy) -> bool:
    if a.crc32 is not None and b.crc32 is not None:
        return (a.size, a.crc32) == (b.size, b.crc32)
    return (a.size, a.mtime_ns) == (b.size, b.mtime_ns)


def _with_crc(copy: Copy) -> Copy:
    crc = 0
    with Path(copy.source, copy.member).open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return copy._replace(crc32=crc)
