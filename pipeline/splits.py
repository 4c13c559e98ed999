"""Assigning the splits that a dataset leaves open. A clip never changes split when others are added."""

from collections import Counter, defaultdict

from posecast.cache.manifest import SPLITS, ClipEntry, Manifest
from posecast.core.hashing import fingerprint

from .datasets import Dataset

SHARES = {"train": 70, "val": 15, "test": 15}
MIN_SUBJECTS = 3  # one for each split


def assign_splits(manifest: Manifest, dataset: Dataset) -> None:
    """Give each clip without a split one: by subject where there are enough, else by clip."""
    usable = manifest.usable()
    # A file under several names counts once, and all its names follow the first that has a split.
    firsts: dict[int | str, str] = {}
    for name in sorted(usable, key=lambda name: (not usable[name]["split"], len(name))):
        firsts.setdefault((dataset.user_named and manifest.file_key(name)) or name, name)
    clips = {name: usable[name] for name in firsts.values()}
    is_by_subject = len({clip["subject"] for clip in clips.values()} - {""}) >= MIN_SUBJECTS
    _fill(clips, is_by_subject, dataset.seed)
    for name, clip in usable.items():
        clip["split"] = clip["split"] or usable[firsts.get(manifest.file_key(name), name)]["split"]


def describe_splits(manifest: Manifest) -> list[str]:
    """Return a note for the user if a person may be in several splits."""
    clips = {name: clip for name, clip in manifest.usable().items() if name not in manifest.copies}
    splits = _splits_of_subjects(clips)
    if any(len(own) > 1 for own in splits.values()):
        return ["Splits are by clip, so a person may be in several, and scores say little about new people."]
    return []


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
    largest = max(order, key=lambda name: len(groups[name]), default=None)
    for name in sorted(order, key=lambda name: name != largest):
        split = min(SHARES, key=lambda split: counts[split] / SHARES[split])
        counts[split] += len(groups[name])
        for clip in groups[name]:
            clip["split"] = split


def _splits_of_subjects(clips: dict[str, ClipEntry]) -> dict[str, set[str]]:
    splits = defaultdict(set)
    for clip in clips.values():
        if clip["split"]:
            splits[clip["subject"]].add(clip["split"])
    return splits
