"""Giving unique clip names to a user's recordings whose files have the same name in different folders."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import count, takewhile
from pathlib import PurePosixPath

from posecast.cache.manifest import ClipEntry, Copy

from .sources.content import same_content
from .sources.listing import visible_path

Found = dict[tuple[str, str], list[Copy]]  # by clip and role


def name_recordings(found: Found, clips: dict[str, ClipEntry]) -> Found:
    """Regroup the files in `found` so that each recording has a unique clip name, and add new clips to `clips`.

    A file belongs to the stored clip with the same content, or else to the one whose file it replaced. Any other
    file is a new recording, whose name is prefixed with its folders if that is needed to make it unique.
    """
    stored: dict[str, dict[str, ClipEntry]] = defaultdict(dict)
    for name, clip in clips.items():
        stored[clip.get("given_name", name)][name] = clip
    named: Found = defaultdict(list)
    homes = {given: _homes(given, namesakes) for given, namesakes in stored.items()}
    for (given, role), copies in sorted(found.items(), key=lambda item: (item[0][1] != "skeleton", len(item[0][0]))):
        if role == "skeleton":
            recordings = _name_skeletons(given, copies, stored[given], clips)
            present = {name: [_folder(copy, given) for copy in group] for name, group in recordings.items()}
            homes[given] = present | {name: old for name, old in homes.get(given, {}).items() if name not in present}
            named |= {(name, role): group for name, group in recordings.items()}
        else:
            for copy in copies:
                named[_owner(copy, given, role, stored[given], homes.get(given, {})), role].append(copy)
    return named


def _name_skeletons(
    given: str, copies: list[Copy], namesakes: Mapping[str, ClipEntry], clips: dict[str, ClipEntry]
) -> dict[str, list[Copy]]:
    by_content = defaultdict(list)
    for copy in copies:
        by_content[str(copy) if copy.crc32 is None else (copy.size, copy.crc32)].append(copy)
    groups, named, homes = list(by_content.values()), dict[str, list[Copy]](), _homes(given, namesakes)
    first = {name: Copy(*namesakes[name]["files"]["skeleton"]["copies"][0]) for name in homes}
    rules: list[Callable[[Copy, str], bool]] = [
        lambda copy, name: first[name].crc32 is not None and same_content(copy, first[name]),
        lambda copy, name: _folder(copy, given) in homes[name] and not namesakes[name]["files"]["skeleton"].get("gone"),
        lambda copy, name: same_content(copy, first[name]),  # by size and time, where no CRC was stored
    ]
    for rule in rules:
        for name in (name for name in homes if name not in named):
            if group := next((group for group in groups if any(rule(copy, name) for copy in group)), None):
                named[name] = group
                groups.remove(group)
    vacant = [name for name in namesakes if name not in homes]  # it has only a video, or its file was damaged
    folders = [_folder(group[0], given) for group in groups] + [places[0] for places in homes.values()]
    for number, group in enumerate(groups):
        name = (
            vacant.pop()
            if vacant
            else _free_name(given, folders[number], folders[:number] + folders[number + 1 :], clips)
        )
        clips.setdefault(name, ClipEntry(shard=None, split="", subject="", files={}))
        if name != given:
            clips[name]["given_name"] = given
        named[name] = group
    return named


def _free_name(given: str, folder: PurePosixPath, others: list[PurePosixPath], clips: Mapping[str, ClipEntry]) -> str:
    """Return an unused clip name: `given`, prefixed with enough of `folder` to differ from `others`, or numbered."""
    others = [other for other in others if other != folder]
    depth = next(n for n in count() if all(other.parts[::-1][:n] != folder.parts[::-1][:n] for other in others))
    prefix = "/".join(folder.parts[1:][-depth:]) if depth else ""
    prefixes = (f"{prefix or folder.name} {number}" if number > 1 else prefix for number in count(1))
    return next(name for start in prefixes if (name := f"{start}/{given}".lstrip("/")) not in clips)


def _owner(
    copy: Copy, given: str, role: str, namesakes: Mapping[str, ClipEntry], homes: Mapping[str, list[PurePosixPath]]
) -> str:
    """Return the clip for a video or label file: its earlier clip, or else the one whose skeleton file is nearest."""
    for name, clip in namesakes.items():
        old = [Copy(*old) for old in clip["files"][role]["copies"]] if role in clip["files"] else []
        if name in homes and any(str(each) == str(copy) and same_content(each, copy) for each in old):
            return name
    parts = _folder(copy, given).parts

    def nearness(name: str) -> tuple[int, int]:
        """Count the folders that the file shares with a clip's skeleton file: leading ones, then at any depth."""
        return max(
            (len(list(takewhile(bool, map(str.__eq__, home.parts, parts)))), len({*home.parts} & {*parts}))
            for home in homes[name]
        )

    return max(homes, key=nearness, default=given)


def _homes(given: str, namesakes: Mapping[str, ClipEntry]) -> dict[str, list[PurePosixPath]]:
    """Return the folders in which the skeleton file of each clip was last seen."""
    return {
        name: [_folder(Copy(*copy), given) for copy in clip["files"]["skeleton"]["copies"]]
        for name, clip in namesakes.items()
        if "skeleton" in clip["files"]
    }


def _folder(copy: Copy, given: str) -> PurePosixPath:
    """Return the folder that holds a file, above any folders that are part of its given name."""
    path = visible_path(copy)
    assert path
    return path.parents[given.count("/")]
