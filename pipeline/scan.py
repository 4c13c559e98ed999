"""Matching the files in the sources to clips, and merging them with those found before."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from posecast.cache.manifest import ClipEntry, Copy, FileEntry, Manifest, SourceEntry
from posecast.cache.missing import list_problems
from posecast.core.hashing import fingerprint

from .datasets import Dataset
from .sources.archives import READ_ERRORS
from .sources.listing import list_sources, visible_path
from .sources.raw import file_crc32

SHARES = {"train": 70, "val": 15, "test": 15}  # where a dataset leaves the split open

Found = dict[tuple[str, str], list[Copy]]  # by clip and role


def scan(manifest: Manifest, dataset: Dataset) -> None:
    """Bring `sources` and `clips` up to date with what lies under `manifest.raw`.

    An archive that has not changed is not opened. Files that have gone stay listed, unless they were damaged.
    """
    found = _find(manifest, dataset)
    gone = [key for key in _listed(manifest) if key not in found]
    if gone:
        _forget_damaged(manifest, gone)
    for (name, role), copies in sorted(found.items()):
        clip = manifest.clips.setdefault(name, ClipEntry(shard=None, split="", subject="", files={}))
        clip["files"][role] = _merge(sorted(copies, key=str), clip["files"].get(role))
        manifest.withdrawn.pop(f"{name} {role}", None)
    for name, clip in manifest.clips.items():
        clip["shard"], split, clip["subject"] = dataset.place(name)
        clip["split"] = split or clip["split"]
    _deal_splits(manifest, dataset.seed)


def _listed(manifest: Manifest) -> Iterator[tuple[str, str]]:
    return ((name, role) for name, clip in manifest.clips.items() for role in clip["files"])


def _find(manifest: Manifest, dataset: Dataset) -> Found:
    found: Found = defaultdict(list)
    before, manifest.sources = manifest.sources, {}
    unchanged = set()
    for source, listing in list_sources(manifest.raw):
        stat, key = source.stat(), str(source)
        seen_as = None if source.is_dir() else [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        if seen_as and key in before and before[key]["seen_as"] == seen_as and not before[key]["problem"]:
            manifest.sources[key] = before[key]
            unchanged.add(key)
            continue
        entry = manifest.sources.setdefault(key, SourceEntry(seen_as=seen_as, ignored=0, problem=""))
        try:
            for copy, head in listing:
                if (path := visible_path(copy)) and (known := dataset.identify(path, head)):
                    found[known].append(copy)
                else:
                    entry["ignored"] += 1
        except NotImplementedError as error:
            entry["problem"] = f"{source}: cannot be read ({error}); unpack it with another program"
        except READ_ERRORS as error:
            entry["problem"] = f"{source}: cannot be read ({error})"
            entry["problem"] += "; if the download is incomplete, fetch it again" if seen_as else ""
    for name, role in _listed(manifest):
        for copy in manifest.clips[name]["files"][role]["copies"]:
            if copy[0] in unchanged:
                found[name, role].append(Copy(*copy))
    return found


def _forget_damaged(manifest: Manifest, gone: list[tuple[str, str]]) -> None:
    """Deleting a damaged file is one way to mend it."""
    damage = defaultdict(list)
    for problem in list_problems(manifest, manifest.finished(manifest.stages)):
        if problem["state"] == "damaged" and problem["stage"] != "scan":
            damage[problem["clip"]].append(problem["message"])
    for name, role in gone:
        files = manifest.clips[name]["files"]
        files[role]["conflict"] = False
        places = tuple(str(Copy(*copy)) for copy in files[role]["copies"])
        if messages := [message for message in damage.get(name, ()) if message.startswith(places)]:
            manifest.withdrawn[f"{name} {role}"] = messages[0]
            del files[role]


def _deal_splits(manifest: Manifest, seed: int) -> None:
    """In seeded order, give each clip without a split to the emptiest. A clip never changes split."""
    clips = manifest.usable()
    counts = Counter(clip["split"] for clip in clips.values())
    undealt = [name for name, clip in clips.items() if not clip["split"]]
    for name in sorted(undealt, key=lambda name: fingerprint(seed, name)):
        clips[name]["split"] = split = min(SHARES, key=lambda split: counts[split] / SHARES[split])
        counts[split] += 1


def _merge(copies: list[Copy], before: FileEntry | None) -> FileEntry:
    """One entry for the copies of a file. It keeps its fingerprint for as long as its content lasts."""
    old = [Copy(*copy) for copy in before["copies"]] if before else []
    summed = {copy._replace(crc32=None): copy for copy in old if copy.mtime_ns is not None}
    copies = list({str(copy): summed.get(copy, copy) for copy in copies}.values())
    if len(copies) > 1 or (old and old[0].crc32 is not None and old[0].size == copies[0].size):
        copies = [c if c.crc32 is not None else c._replace(crc32=file_crc32(Path(c.source, c.member))) for c in copies]
    conflict = len({(copy.size, copy.crc32) for copy in copies}) > 1
    # The first copy is always one that the fingerprint stands for.
    if before and (same := [copy for copy in copies if _same_content(copy, old[0])]):
        mark, copies = before["fingerprint"], same + [copy for copy in copies if copy not in same]
    else:
        size, crc, time = copies[0][2:]
        mark = f"{size}:{time}" if crc is None else f"{size}:{crc:08x}"
    return FileEntry(fingerprint=mark, copies=[list(copy) for copy in copies], conflict=conflict)


def _same_content(a: Copy, b: Copy) -> bool:
    if a.crc32 is not None and b.crc32 is not None:
        return (a.size, a.crc32) == (b.size, b.crc32)
    return (a.size, a.mtime_ns) == (b.size, b.mtime_ns)
