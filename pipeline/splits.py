"""Assigning the splits that a dataset leaves open. A clip never changes split when others are added."""

from collections import Counter, defaultdict
from contextlib import suppress

from posecast.cache.manifest import BY_TIME, SPLITS, ClipEntry, Manifest
from posecast.cache.shard import read_shard
from posecast.cache.window_settings import WindowSettings
from posecast.core.hashing import fingerprint

from .datasets import Dataset
from .sources.raw import DamagedInputError, RawFile, SourceGoneError

SHARES = {"train": 70, "val": 15, "test": 15}
MIN_SUBJECTS = 3  # one for each split
FEW_CLIPS = 6  # with this many clips or fewer, long ones are split by time
# In window lengths: the shortest recording to split by time, and the least total that can calibrate a run's radius.
MIN_LENGTH, MIN_TOTAL_LENGTH = 20, 42


def assign_splits(manifest: Manifest, dataset: Dataset) -> None:
    """Assign a split to each clip that has none: by subject if there are enough subjects, else by time or by clip."""
    if all(clip["split"] for clip in manifest.clips.values()):
        return
    usable = manifest.usable()
    # A file under several names counts once, and all its names follow the first that has a split.
    firsts: dict[int | str, str] = {}
    for name in sorted(usable, key=lambda name: (not usable[name]["split"], len(name))):
        firsts.setdefault(manifest.file_key(name) or name, name)
    clips = {name: usable[name] for name in firsts.values()}
    useful, lengths = clips, {}
    if len(clips) <= FEW_CLIPS:  # then one that has no window, or cannot be read yet, could be all that a split gets
        lengths = _new_lengths(manifest, dataset, clips)
        clips = {name: clip for name, clip in clips.items() if clip["split"] or name in lengths}
        useful = {name: clip for name, clip in clips.items() if lengths.get(name, 1) >= 1}
    is_by_subject = len({clip["subject"] for clip in useful.values()} - {""}) >= MIN_SUBJECTS
    if not is_by_subject:
        _split_by_time(clips, lengths)
    for some in (useful, clips):
        _fill(some, is_by_subject, dataset.seed)
    for name, clip in usable.items():
        clip["split"] = clip["split"] or usable[firsts.get(manifest.file_key(name), name)]["split"]


def describe_splits(manifest: Manifest) -> list[str]:
    """Return a note for the user if a person may be in several splits."""
    clips = {name: clip for name, clip in manifest.usable().items() if name not in manifest.copies}
    splits = _splits_of_subjects(clips)
    if any(BY_TIME in own for own in splits.values()):
        return [
            "Splits are by time: the first 70% of each long recording is for training, 15% for validation and the "
            "last 15% for testing. Scores say little about new people."
        ]
    if any(len(own) > 1 for own in splits.values()):
        return ["Splits are by clip, so a person may be in several, and scores say little about new people."]
    return []


def _split_by_time(clips: dict[str, ClipEntry], lengths: dict[str, float]) -> None:
    long = {name: length for name, length in lengths.items() if length >= MIN_LENGTH}
    if sum(long.values()) >= MIN_TOTAL_LENGTH or any(clip["split"] == BY_TIME for clip in clips.values()):
        for name in long:
            clips[name]["split"] = BY_TIME


def _new_lengths(manifest: Manifest, dataset: Dataset, clips: dict[str, ClipEntry]) -> dict[str, float]:
    """Return the length, in windows' lengths, of each readable clip that has no split yet."""
    window, lengths = WindowSettings.pick(manifest.settings).length, {}
    for name in (name for name, clip in clips.items() if not clip["split"]):
        with suppress(DamagedInputError):
            lengths[name] = _length(manifest, dataset, name) / window
    return lengths


def _length(manifest: Manifest, dataset: Dataset, name: str) -> int:
    """Return the number of frames of a clip, from its file or else from its shard."""
    clip = manifest.clips[name]
    try:
        return dataset.read(RawFile(clip["files"]["skeleton"]))[0]
    except SourceGoneError:
        with suppress(KeyError, FileNotFoundError):
            return len(
                read_shard(manifest.path("parse", str(clip["shard"])), {"action"}).records[name].arrays["action"]
            )
        return 0


def _fill(clips: dict[str, ClipEntry], is_by_subject: bool, seed: int) -> None:
    """Give each subject or clip to the split that is furthest below its share: the largest first, then by `seed`."""
    known, groups = _splits_of_subjects(clips), defaultdict(list)
    for name, clip in clips.items():
        own = known[clip["subject"]]
        stays_whole = is_by_subject and clip["subject"] and len(own) < 2 and own <= set(SPLITS)
        if not clip["split"] and stays_whole and own:
            clip["split"] = min(own)
        elif not clip["split"]:
            groups[clip["subject"] if stays_whole else name].append(clip)
    counts = Counter(clip["split"] for clip in clips.values())
    order = sorted(groups, key=lambda name: fingerprint(seed, name))
    largest = max(order, key=lambda name: (len(groups[name]), sum(map(_bytes, groups[name]))), default=None)
    for name in sorted(order, key=lambda name: name != largest):
        split = min(SHARES, key=lambda split: counts[split] / SHARES[split])
        counts[split] += len(groups[name])
        for clip in groups[name]:
            clip["split"] = split


def _bytes(clip: ClipEntry) -> int:
    return RawFile(clip["files"]["skeleton"]).copies[0].size


def _splits_of_subjects(clips: dict[str, ClipEntry]) -> dict[str, set[str]]:
    splits = defaultdict(set)
    for clip in clips.values():
        if clip["split"]:
            splits[clip["subject"]].add(clip["split"])
    return splits
