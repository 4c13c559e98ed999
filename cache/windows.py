"""Windows of poses, derived from the stored frames when they are read."""

import operator
import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.hashing import checksum, fingerprint

from .drop_reasons import JUDGED_FROM, judge_windows, last_observed_frames
from .manifest import DEFAULT_NAME, SPLITS, Manifest
from .rows import Rows
from .shard import Place, Shard, read_shard

_INDEX = np.dtype([("clip", "i4"), ("frame", "i4"), ("action", "i4"), ("row", "i8"), ("feature_row", "i8")])


class Windows:
    """The windows of one split, in millimetres, centred on the root joint of the last observed frame.

    Works as a torch Dataset. An item is a dict: `observed` (observed, joints, 3), `future`
    (future, joints, 3), the names `clip` and `action`, and `frame`, the source frame number of the last
    observed pose. `with_features` keeps only windows that have an image vector and adds it as `features`.
    `observed` and `future` default to the preparation's. `partial` reads the finished shards of an
    unfinished stage. Checksums are verified here, once. `batch` is the fastest way to read many.
    """

    def __init__(
        self,
        cache: str | os.PathLike[str],
        dataset: str,
        split: str = "train",
        *,
        name: str = DEFAULT_NAME,
        observed: int | None = None,
        future: int | None = None,
        with_features: bool = False,
        partial: bool = False,
    ) -> None:
        self._open(Manifest.open(cache, dataset, name), split, observed, future, with_features, partial)

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        split: str,
        *,
        observed: int | None = None,
        future: int | None = None,
        with_features: bool = False,
        partial: bool = False,
    ) -> Self:
        """From a manifest that is open already; that of a whole dataset takes a second to read."""
        windows = cls.__new__(cls)
        windows._open(manifest, split, observed, future, with_features, partial)
        return windows

    def _open(
        self,
        manifest: Manifest,
        split: str,
        observed: int | None,
        future: int | None,
        with_features: bool,
        partial: bool,
    ) -> None:
        if split not in SPLITS:
            raise SettingsError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
        self.window = WindowSettings(
            observed=manifest.settings["observed"] if observed is None else operator.index(observed),
            future=manifest.settings["future"] if future is None else operator.index(future),
        )
        self.folder, self.dataset, self.split = manifest.folder, manifest.dataset, split
        self.skeleton, self.fps, self.actions = manifest.skeleton, manifest.fps, manifest.actions
        self.with_features, self.scoring = with_features, manifest.scoring
        self.encoder: dict[str, Any] | None = None  # how the features were made
        self.clips: list[str] = []
        self._index(manifest, partial)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return self.__getitems__([operator.index(number)])[0]

    def __getitems__(self, numbers: list[int]) -> list[dict[str, Any]]:
        """Many items in one read; torch's DataLoader calls this for each batch."""
        batch = self.batch(numbers)
        return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]

    def batch(self, numbers: Sequence[int]) -> dict[str, Any]:
        """The items `numbers` in one dict: their arrays stacked, the rest in lists."""
        index, observed = self.index.take(numbers), self.window.observed
        poses = self.skeleton.centre(self.positions.take(index["row"], observed + self.window.future), observed - 1)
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

    def _index(self, manifest: Manifest, partial: bool) -> None:
        """List the windows, and the rows of `positions` and `features` at which each starts."""
        parts, contents = [np.empty(0, _INDEX)], []
        positions: list[Place] = []
        features: list[Place] = []
        position_rows = feature_rows = 0
        for shard, clips in self._shards(manifest, partial).items():
            filtered = read_shard(manifest.path(manifest.judge, shard), JUDGED_FROM)
            joints = read_shard(manifest.path("joints", shard), {"positions", "action"})
            encoded = self._read_features(manifest, shard) if self.with_features else None
            before = len(self.clips)
            for clip in clips:
                if clip not in joints.records or clip not in filtered.records:
                    continue
                record = joints.records[clip]
                verdicts = judge_windows(filtered.records[clip].arrays, self.window)
                frames = last_observed_frames(verdicts, self.window)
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
                    # Not the vectors' own bits, which differ between devices.
                    boxes = encoded.records[clip].arrays["box"][found]
                    content += [encoded.records[clip].sources, checksum(boxes)]
                parts.append(part)
                contents.append(content)
                self.clips.append(clip)
            if len(self.clips) > before:
                positions.append(joints.places["positions"])
                position_rows += positions[-1].shape[0]
                if encoded:
                    features.append(encoded.places["features"])
                    feature_rows += features[-1].shape[0]
        self.index: Array = np.concatenate(parts)
        self.positions, self.features = Rows(positions), Rows(features)
        self.fingerprint = fingerprint(vars(self.window), asdict(self.skeleton), self.fps, self.encoder, contents)

    def _shards(self, manifest: Manifest, partial: bool) -> dict[str, list[str]]:
        """The shards to read, with their clips of this split."""
        members = manifest.members()
        shards = {
            shard: [clip for clip in members[shard] if manifest.clips[clip]["split"] == self.split]
            for shard in manifest.readable_shards(manifest.window_stages(self.with_features), partial)
        }
        return {shard: clips for shard, clips in shards.items() if clips}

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
                    raise PosecastError(f"{path} was encoded with other weights than the shards before it")
                self.encoder = encoder
        return shard
