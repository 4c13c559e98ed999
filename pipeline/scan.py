"""Matching the files in the sources to clips, and merging them with those found before."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from posecast.cache.manifest import ClipEntry, Copy, FileEntry, Manifest, SourceEntry
from posecast.cache.missing import list_problems
from posecast.core.errors import PosecastError

from .datasets import Dataset
from .naming import Found, name_recordings
from .sources.archives import READ_ERRORS, explain_failure
from .sources.content import MAX_CRC_BYTES, merge_copies, with_checksum
from .sources.listing import list_sources, visible_path

READING_THREADS = 8  # to hide a network file system's latency


def scan(manifest: Manifest, dataset: Dataset, checksums: bool) -> None:
    """Bring `sources` and `clips` up to date with what lies under `manifest.raw`.

    A file or archive that has not changed is not opened, and without `checksums` no loose file is.
    Files that have gone stay listed, unless they were damaged.
    """
    found = _find(manifest, dataset)
    for copies in (copies for copies in found.values() if len(copies) > 1):
        _keep_one_format(copies, manifest, dataset)
    _add_checksums(found, manifest, checksums)
    _forget_damaged(manifest, {copy[:2] for copies in found.values() for copy in copies})
    if dataset.user_named:
        found = name_recordings(found, manifest.clips)
    for (name, role), copies in sorted(found.items()):
        clip = manifest.clips.setdefault(name, ClipEntry(shard=None, split="", subject="", files={}))
        clip["files"][role] = merge_copies(copies, clip["files"].get(role))
        manifest.withdrawn.pop(f"{name} {role}", None)
    for name, role, file in _listed(manifest):
        if (name, role) not in found:
            file["gone"], file["conflict"] = True, False
    _place(manifest, dataset)


def _place(manifest: Manifest, dataset: Dataset) -> None:
    names, excluded = set(), set(dataset.excluded)
    scheme = dataset.split_schemes.get(manifest.settings["splits"])
    for name, clip in manifest.clips.items():
        given = clip.get("given_name", name)
        shard, split, clip["subject"] = dataset.place(given)
        split = scheme(given) if scheme else split
        clip["shard"], clip["split"] = None if excluded & {name, given} else shard, split or clip["split"]
        names |= {name, given}
    if names and (unmatched := sorted(excluded - names)):
        near = "".join(f", such as {name!r}" for name in difflib.get_close_matches(unmatched[0], names, 1, 0))
        raise PosecastError(
            f"exclude lists {', '.join(map(repr, unmatched))}, but no clip has that name. "
            f"Give names of clips{near}, with no file suffix."
        )


def _listed(manifest: Manifest) -> Iterator[tuple[str, str, FileEntry]]:
    return ((name, role, file) for name, clip in manifest.clips.items() for role, file in clip["files"].items())


def _find(manifest: Manifest, dataset: Dataset) -> Found:
    found: dict[tuple[str, str], dict[str, Copy]] = defaultdict(dict)
    before, manifest.sources = manifest.sources, {}
    unchanged = set()
    for source, listing in list_sources(manifest.raw):
        stat, key = source.stat(), str(source)
        seen_as = None if source.is_dir() else [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        is_known = seen_as and key in before and before[key]["seen_as"] == seen_as and not before[key]["problem"]
        if is_known and not dataset.user_named:  # a user's archive may hold files that only a new reader takes
            manifest.sources[key] = before[key]
            unchanged.add(key)
            continue
        entry = manifest.sources.setdefault(key, SourceEntry(seen_as=seen_as, ignored=0, problem=""))
        try:
            for copy, head in listing:
                if (path := visible_path(copy)) and (known := dataset.identify(path, head)):
                    found[known][str(copy)] = copy
                else:
                    entry["ignored"] += 1
        except READ_ERRORS as error:
            entry["problem"] = explain_failure(source, error)
    for name, role, file in _listed(manifest):
        for copy in (Copy(*copy) for copy in file["copies"] if copy[0] in unchanged):
            found[name, role][str(copy)] = copy
    return {key: [copies[place] for place in sorted(copies)] for key, copies in found.items()}


def _keep_one_format(copies: list[Copy], manifest: Manifest, dataset: Dataset) -> None:
    """Of files that differ only in their suffix, such as take.c3d and take.csv, ignore all but the preferred one."""
    ranks = {suffix: rank for rank, suffix in enumerate(dataset.suffixes)}
    best: dict[str, int] = {}
    for rank, copy in sorted((ranks.get(PurePosixPath(copy.member).suffix.lower(), 0), copy) for copy in copies):
        if best.setdefault(str(copy).rpartition(".")[0], rank) < rank:
            copies.remove(copy)
            manifest.sources[copy.source]["ignored"] += 1


def _add_checksums(found: Found, manifest: Manifest, read: bool) -> None:
    """Give unchanged loose files their stored checksums. If `read`, compute the checksums of the other ones."""
    folders = {source for source, entry in manifest.sources.items() if not entry["seen_as"]}
    stored = (Copy(*copy) for _, _, file in _listed(manifest) for copy in file["copies"] if copy[0] in folders)
    known = {
        copy._replace(crc32=None, sample_crc32=None): copy
        for copy in stored
        if (copy.crc32, copy.sample_crc32) != (None, None)
    }
    new = {
        copy: role != "video" and copy.size <= MAX_CRC_BYTES
        for (_, role), copies in found.items()
        for copy in copies
        if read and copy.inode and copy not in known
    }
    with ThreadPoolExecutor(READING_THREADS) as pool:
        known |= zip(new, pool.map(with_checksum, new, new.values()), strict=True)
    for copies in found.values():
        copies[:] = [known.get(copy, copy) for copy in copies]


def _forget_damaged(manifest: Manifest, present: set[tuple[str, str]]) -> None:
    """Remove from the manifest the damaged files that have been deleted, as deleting is one way to fix them."""
    gone = [
        entry for entry in _listed(manifest) if not any((copy[0], copy[1]) in present for copy in entry[2]["copies"])
    ]
    damage = defaultdict(list)
    for problem in list_problems(manifest, manifest.finished(manifest.stages)) if gone else ():
        if problem["state"] == "damaged" and problem["stage"] != "scan":
            damage[problem["clip"]].append(problem["message"])
    for name, role, file in gone:
        places = tuple(str(Copy(*copy)) for copy in file["copies"])
        if messages := [message for message in damage.get(name, ()) if message.startswith(places)]:
            manifest.withdrawn[f"{name} {role}"] = messages[0]
            del manifest.clips[name]["files"][role]
