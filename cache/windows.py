"""Windows of poses, derived from the stored frames when they are read."""

import copy
import operator
import os
from collections.abc import Container, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.hashing import checksum, fingerprint

from .drop_reasons import FILTER_ARRAYS, last_observed_frames, window_reasons
from .manifest import BY_TIME, DEFAULT_NAME, SPLITS, TIME_SHARES, Manifest
from .missing import find_missing
from .provenance import Provenance, find_anchors, signature
from .rows import Rows
from .shard import Place, Shard, read_shard
from .window_settings import WindowSettings

MIN_PERFORMANCES, STRETCHES = 10, 20  # with fewer performances, `samples` cuts the split into about so many stretches

_INDEX = np.dtype([("clip", "i4"), ("frame", "i4"), ("action", "i4"), ("row", "i8"), ("feature_row", "i8")])


class _Recording(NamedTuple):
    """The facts about one clip that `Windows` stores, so that it need not keep the manifest."""

    first_row: int
    frames: int
    file_key: int
    subject: str
    performance: str
    is_split_by_time: bool
    content: list[Any]  # checksums of all that its windows hold


class Windows:
    """The windows of one split or several, in millimetres, centred on the root joint of the last observed frame.

    It works as a torch Dataset. An item is a dict: `observed` (observed, joints, 3), `future`
    (future, joints, 3), the names `clip` and `action`, and `frame`, the source frame number of the last
    observed pose. `with_features` keeps only windows that have an image vector and adds it as `features`.
    `observed` and `future` default to the preparation's. `partial` reads the finished shards of an
    unfinished stage. Checksums are verified here, once. `batch` is the fastest way to read many.

    `skeleton`, `fps` and `up` describe the poses, and `missing` counts the clips that the preparation lacks.
    """

    def __init__(
        self,
        cache: str | os.PathLike[str] | Manifest,
        dataset: str,
        split: str | Sequence[str] = "train",
        *,
        name: str = DEFAULT_NAME,
        observed: int | None = None,
        future: int | None = None,
        with_features: bool = False,
        partial: bool = False,
    ) -> None:
        manifest = cache if isinstance(cache, Manifest) else Manifest.open(cache, dataset, name)
        asked = set(split.split("+") if isinstance(split, str) else split)
        if not asked or not asked <= set(SPLITS):
            raise SettingsError(f"split must be one or more of {', '.join(SPLITS)}, not {split!r}")
        self.splits = [name for name in SPLITS if name in asked]
        self.window = WindowSettings(
            observed=manifest.settings["observed"] if observed is None else operator.index(observed),
            future=manifest.settings["future"] if future is None else operator.index(future),
        )
        self.folder, self.dataset, self.split = manifest.folder, manifest.dataset, "+".join(self.splits)
        self.skeleton, self.fps, self.up, self.actions = manifest.skeleton, manifest.fps, manifest.up, manifest.actions
        self.with_features, self.scoring, self.traits = with_features, manifest.scoring, manifest.traits
        self.encoder: dict[str, Any] | None = None  # how the features were made
        self.clips: list[str] = []
        self._is_users = bool(manifest.description)  # nobody trims the clips of a published dataset
        self._recordings: list[_Recording] = []
        stages = manifest.window_stages(with_features)
        done = manifest.finished(stages)
        self._index(manifest, manifest.readable_shards(stages, partial, done))
        self.missing = find_missing(manifest, with_features, done)

    @classmethod
    def of(cls, manifest: Manifest, split: str | Sequence[str], **options: Any) -> Self:
        """Return the windows of an open `manifest`. This saves opening it again, a second for a whole dataset."""
        return cls(manifest, manifest.dataset, split, **options)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return self.__getitems__([operator.index(number)])[0]

    def __getitems__(self, numbers: list[int]) -> list[dict[str, Any]]:
        """Return many items from one read. torch's DataLoader calls this for each batch."""
        batch = self.batch(numbers)
        return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]

    def batch(self, numbers: Sequence[int]) -> dict[str, Any]:
        """Return the windows at the indices `numbers` as one dict, with arrays stacked and other values in lists."""
        index, observed = self.index.take(numbers), self.window.observed
        poses = self.skeleton.centre(self.positions.take(index["row"], self.window.length), observed - 1)
        batch = {
            "observed": poses[:, :observed],
            "future": poses[:, observed:],
            "clip": [self.clips[clip] for clip in index["clip"].tolist()],
            "frame": index["frame"].tolist(),
            "action": [self.actions[action] for action in index["action"].tolist()],
        }
        if self.with_features:
            batch["features"] = self.features.take(index["feature_row"])[:, 0].astype(np.float32)
        return batch

    def require_some(self, least: int = 1) -> None:
        if len(self) < least:
            raise PosecastError(
                f"the {self.split} split of {self.folder} has {len(self)} windows of {self.window.observed} + "
                f"{self.window.future} frames{' with image features' if self.with_features else ''}; "
                "`posecast status` shows where the clips and windows went"
            )

    def subset(self, keep: Array) -> Self:
        """Return only the windows for which the mask `keep` is true."""
        if keep.all():
            return self
        subset = copy.copy(self)
        subset.index = self.index[keep]
        clips, subset.index["clip"] = np.unique(subset.index["clip"], return_inverse=True)
        subset.clips, subset._recordings = [self.clips[c] for c in clips], [self._recordings[c] for c in clips]
        subset.fingerprint = fingerprint(self.fingerprint, checksum(keep))
        return subset

    def fingerprint_as(self, clips: Container[str], skeleton: dict[str, Any], fps: float) -> str:
        """Return the `fingerprint` of a preparation that has only these clips, and describes them in this way."""
        contents = [each.content for clip, each in zip(self.clips, self._recordings, strict=True) if clip in clips]
        return fingerprint(vars(self.window), skeleton, fps, self.encoder, contents)

    def subjects(self) -> Array:
        """Return a number for each window's subject, from 0."""
        return self._numbered([recording.subject for recording in self._recordings])

    def samples(self) -> Array:
        """Return a number for each window's independent sample, from 0.

        A sample is a performance, with all its camera views. If there are few performances, they are cut by time.
        """
        performances = self._numbered([recording.performance for recording in self._recordings])
        if not len(self) or performances.max() + 1 >= MIN_PERFORMANCES:
            return performances
        is_split_by_time = any(recording.is_split_by_time for recording in self._recordings)
        length = max(len(self) // STRETCHES, self.window.length * (1 if is_split_by_time else 3))
        stretches = (self.index["frame"] - self.index["frame"].min()) // length
        return np.unique(performances * (stretches.max() + 1) + stretches, return_inverse=True)[1]

    def provenance(self) -> Provenance:
        """Return the windows' source recordings. Of a recording split by time, only these splits' parts are listed."""
        stretches, anchors = [], []
        for recording in self._recordings:
            shares = [TIME_SHARES[split] for split in self.splits] if recording.is_split_by_time else [(0, 1)]
            stretches += [(*self._identify(recording), *share) for share in shares]
            for share in shares if self._is_users else ():
                start, stop = (round(end * recording.frames) for end in share)
                anchors.append(find_anchors(self._poses(recording)[start:stop])[1])
        return Provenance(stretches, anchors)

    def overlap(self, other: Provenance) -> Array:
        """Return a mask of the windows that share a frame with the recordings, or the stretches, of `other`."""
        spans: list[tuple[int, int, int]] = []  # a clip, and the start and stop of its frames that `other` has
        whole = Provenance((*self._identify(recording), 0, 1) for recording in self._recordings)
        for clip, match in whole.matches(other):
            stretch, frames = other.stretches[match], self._recordings[clip].frames
            spans.append((clip, round(float(stretch["start"]) * frames), round(float(stretch["stop"]) * frames)))
        unmatched = set(range(len(self.clips))) - {span[0] for span in spans}
        for clip in unmatched if len(other.anchors) else ():
            if span := other.shared_frames(self._poses(self._recordings[clip])):
                spans.append((clip, *span))
        shared = np.zeros(len(self), bool)
        bounds = self.index["clip"].searchsorted(np.arange(len(self.clips) + 1))
        for clip, start, stop in spans:
            rows = slice(bounds[clip], bounds[clip + 1])
            first = self.index["frame"][rows] - (self.window.observed - 1)
            shared[rows] |= (first < stop) & (first + self.window.length > start)
        return shared

    def _identify(self, recording: _Recording) -> tuple[int, int, Array]:
        return recording.file_key, recording.frames, signature(self._poses(recording))

    def _poses(self, recording: _Recording) -> Array:
        return self.positions.span(recording.first_row, recording.frames)

    def _numbered(self, names: list[str]) -> Array:
        return np.unique(names, return_inverse=True)[1][self.index["clip"]]

    def _index(self, manifest: Manifest, shards: list[str]) -> None:
        """List the windows, and the rows of `positions` and `features` at which each starts."""
        parts, members = [np.empty(0, _INDEX)], manifest.members()
        positions: list[Place] = []
        features: list[Place] = []
        position_rows = feature_rows = 0
        for shard in shards:
            splits = {clip: manifest.clips[clip]["split"] for clip in members[shard] if clip not in manifest.copies}
            if not (clips := [clip for clip, split in splits.items() if split in (*self.splits, BY_TIME)]):
                continue
            filtered = read_shard(manifest.path(manifest.window_stage, shard), FILTER_ARRAYS)
            joints = read_shard(manifest.path("joints", shard), {"positions", "action"})
            encoded = self._read_features(manifest, shard) if self.with_features else None
            before = len(self.clips)
            for clip in clips:
                if clip not in joints.records or clip not in filtered.records:
                    continue
                record = joints.records[clip]
                length = len(record.arrays["action"])
                frames = last_observed_frames(window_reasons(filtered.records[clip].arrays, self.window), self.window)
                frames = frames_in_splits(frames, length, splits[clip], self.splits, self.window)
                if encoded:
                    if clip not in encoded.starts.get("frame", ()):
                        continue
                    frames, _, found = np.intersect1d(
                        frames, encoded.records[clip].arrays["frame"], assume_unique=True, return_indices=True
                    )
                if not len(frames):
                    continue
                part = np.zeros(len(frames), _INDEX)
                part["clip"], part["frame"] = len(self.clips), frames
                part["action"] = record.arrays["action"][frames]
                first_row = position_rows + joints.starts["positions"][clip]
                part["row"] = first_row + frames - (self.window.observed - 1)
                content = [clip, record.checksums["positions"], checksum(frames.astype("<i4"))]
                if encoded:
                    part["feature_row"] = feature_rows + encoded.starts["features"][clip] + found
                    # The vectors' own bits differ between devices, so what they were made from is hashed.
                    boxes = encoded.records[clip].arrays["box"][found]
                    content += [encoded.records[clip].sources, checksum(boxes)]
                parts.append(part)
                self.clips.append(clip)
                names = manifest.subject(clip), manifest.performance(clip)
                self._recordings.append(
                    _Recording(first_row, length, manifest.file_key(clip), *names, splits[clip] == BY_TIME, content)
                )
            if len(self.clips) > before:
                positions.append(joints.places["positions"])
                position_rows += positions[-1].shape[0]
                if encoded:
                    features.append(encoded.places["features"])
                    feature_rows += features[-1].shape[0]
        self.index: Array = np.concatenate(parts)
        self.positions, self.features = Rows(positions), Rows(features)
        self.fingerprint = self.fingerprint_as(set(self.clips), asdict(self.skeleton), self.fps)

    def _read_features(self, manifest: Manifest, name: str) -> Shard:
        path = manifest.path("features", name)
        shard = read_shard(path)
        for record in shard.records.values():
            for weights in record.arrays.get("weights_sha256", ()):
                encoder = shard.about["settings"] | {
                    "crop_px": manifest.settings["crop_px"],
                    "weights_sha256": weights.decode(),
                }
                if self.encoder not in (None, encoder):
                    raise PosecastError(
                        f"{path} was encoded with other backbone weights than earlier shards: "
                        "prepare the dataset again under a new --name"
                    )
                self.encoder = encoder
        return shard


def frames_in_splits(
    frames: Array, length: int, clip_split: str, splits: Sequence[str], window: WindowSettings
) -> Array:
    """Return the `frames` whose windows belong to `splits`. Each is a window's last observed frame in one clip.

    The clip has `length` frames. If it is split by time, its validation and test parts each start one window late.
    """
    if clip_split != BY_TIME:
        return frames if clip_split in splits else frames[:0]
    first, inside = frames - (window.observed - 1), np.zeros(len(frames), bool)
    for split in splits:
        start, stop = (round(share * length) for share in TIME_SHARES[split])
        inside |= (first >= (start + window.length if start else 0)) & (first + window.length <= stop)
    return frames[inside]
