"""Finding a user's recordings that are stored under several names, so that only one of each is used."""

from posecast.cache.manifest import ClipEntry, Manifest
from posecast.cache.provenance import Provenance, signature
from posecast.cache.shard import read_shard
from posecast.core.hashing import fingerprint


def find_copies(manifest: Manifest) -> None:
    """Record duplicate clips in `manifest.copies`. New duplicates are found only once the `parse` stage is finished.

    Of clips with the same poses the oldest is used, unless it has been renamed or only another has a video.
    """
    clips, done = manifest.usable(), manifest.finished(["parse"])["parse"]
    ranks = {name: (manifest.file_key(name), _drawbacks(clip)) for name, clip in clips.items()}
    state = fingerprint(ranks, {shard: header.digest for shard, header in done.items()})
    if len(done) < len(manifest.stages["parse"]["shards"]):
        manifest.copies = {copy: first for copy, first in manifest.copies.items() if copy in clips and first in clips}
        manifest.compared = ""
    elif state != manifest.compared:
        manifest.copies, manifest.compared = _compare(manifest, ranks), state


def _drawbacks(clip: ClipEntry) -> tuple[bool, ...]:
    skeleton = clip["files"]["skeleton"]
    return bool(skeleton.get("read_with")), "video" not in clip["files"], skeleton.get("gone", False)


def _compare(manifest: Manifest, ranks: dict[str, tuple[int, tuple[bool, ...]]]) -> dict[str, str]:
    poses = {}
    for shard in manifest.stages["parse"]["shards"]:
        for name, record in read_shard(manifest.path("parse", shard), {"positions"}).records.items():
            if record.arrays:
                poses[name] = len(record.arrays["positions"]), signature(record.arrays["positions"])
    names = [name for name in manifest.clips if name in ranks]  # oldest first
    recordings = Provenance((manifest.file_key(name), *poses.get(name, (0, 0)), 0, 1) for name in names)
    oldest = list(range(len(names)))
    for row, other in recordings.matches(recordings):
        oldest[row] = min(oldest[row], oldest[other])
    groups: dict[int, list[str]] = {}
    for row, name in enumerate(names):
        groups.setdefault(oldest[oldest[row]], []).append(name)
    copies: dict[str, str] = {}
    for group in groups.values():
        if readable := [name for name in group if name in poses]:
            # Only files with the same bytes are sure to have been given the same split.
            same_file = [name for name in readable if ranks[name][0] == ranks[readable[0]][0]]
            used = min(same_file, key=ranks.__getitem__)
            copies |= {name: used for name in group if name != used}
    return copies
