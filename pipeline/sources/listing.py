"""Walking the paths given to --raw: their archives, and their loose files."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from io import FileIO
from pathlib import Path, PurePosixPath

from posecast.cache.manifest import Copy

from .archives import SUFFIXES, Listing, list_archive, read_head
from .content import loose_copy


def list_sources(raw: Sequence[str]) -> Iterator[tuple[Path, Listing]]:
    """Yield each archive and each folder under the paths that still exist. Listings are read when iterated."""
    seen: set[Path] = set()
    for root in (Path(path) for path in raw if Path(path).exists()):
        loose = []
        for path in _walk(root, seen):
            if isinstance(path, OSError):
                yield Path(path.filename), _failing(path)
            elif path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
                yield path, list_archive(path)
            else:
                loose.append(path)
        if loose:
            folder = root if root.is_dir() else root.parent
            yield folder, _list_loose(folder, loose)


def visible_path(copy: Copy) -> PurePosixPath | None:
    """Return a file's path as if its archive were a folder, or None for hidden files, such as macOS adds."""
    source = copy.source if copy.mtime_ns is not None else str(Path(copy.source).with_suffix(""))
    member = copy.member.replace("\\", "/")
    is_hidden = (member.startswith(".") and member[1] != "/") or "/." in member
    return None if is_hidden else PurePosixPath(Path(source).as_posix(), member)


def _walk(path: Path, seen: set[Path]) -> Iterator[Path | OSError]:
    """Yield the files under `path` that are not in `seen`. Follow links, and skip hidden folders and our own caches."""
    real = path.resolve()
    if real in seen or path.name == "lost+found":
        return
    seen.add(real)
    if not path.is_dir():
        yield path
        return
    try:
        with os.scandir(path) as entries:
            listed = sorted((entry.name, entry.is_dir(), entry.is_file()) for entry in entries)
    except OSError as error:
        yield error
        return
    if ("manifest.json", False, True) in listed and any(path.glob("parse-*")):
        return
    for name, is_folder, is_file in listed:
        if (is_folder and not name.startswith(".")) or (is_file and name.lower().endswith(SUFFIXES)):
            yield from _walk(path / name, seen)
        elif is_file:
            yield path / name


def _failing(error: OSError) -> Listing:
    yield from ()
    raise error


def _list_loose(folder: Path, paths: list[Path]) -> Listing:
    for path in paths:
        yield loose_copy(folder, path), partial(read_head, partial(FileIO, path))
