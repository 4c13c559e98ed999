"""A user's own recordings, with any skeleton. See docs/own-data.md."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.core.errors import PosecastError
from posecast.core.hashing import fingerprint
from posecast.motion.skeleton import Skeleton
from posecast.pipeline.readers.recordings import column_key, read_csv, read_npz
from posecast.pipeline.sources.raw import DamagedInputError, RawFile

from . import kinect
from .dataset import VIDEO_SUFFIX, Dataset, Placement, lacking
from .description import MM_IN

MAX_JOINT_FRAMES = 20_000_000  # 7 hours of 25 joints at 30 frames a second
BODY_MM = (20, 20_000)  # a body outside this range is in another unit than stated
READERS = {".npz": read_npz, ".csv": read_csv}


def dataset(description: Mapping[str, Any]) -> Dataset:
    built_in = "skeleton" in description
    try:
        recorded = kinect.recorded() if built_in else _skeleton(description)
        head = description.get("head", "head" if built_in else None)
        foot = description.get("foot", "left_foot" if built_in else None)
        for joint in filter(None, (head, foot)):
            recorded.index(joint)
        names = _Names(description)
    except PosecastError as error:
        raise PosecastError(f"clips.toml: {error}") from None
    frame_size = tuple(description["frame_size"]) if "frame_size" in description else None
    notes = [] if head and foot else ["The height rule is skipped: clips.toml names no head and foot."]
    if "splits" not in description:
        notes.append("Splits are by clip, so a person may be in several: clips.toml has no [splits].")

    def read(file: RawFile) -> tuple[int, Arrays]:
        arrays = READERS[PurePosixPath(file.copies[0].member).suffix.lower()](file, recorded.joints)
        return _sightings(file, arrays, recorded, description["units"])

    return Dataset(
        looks_for=f".npz and .csv files named like {description.get('names', '*')}, in folders and archives",
        identify=names.identify,
        place=names.place,
        read=read,
        label=lambda clip, frames: {"action": np.full(frames, names.action(clip.name))},
        reading={"joints": recorded.joints, "root": recorded.root, "units": description["units"]},
        zero_is_missing=False,
        seed=description.get("seed", 0),
        recorded=recorded,
        kept=kinect.kept() if built_in else recorded,
        head=head,
        foot=foot,
        fps=float(description["fps"]),
        actions=names.actions,
        frame_size=frame_size,
        has_pixels=True,
        project=kinect.project if built_in and frame_size == kinect.FRAME_SIZE else None,
        defaults={"crop_source": "auto", "detector_pick": "confident"},
        notes=lambda clips: (
            notes + lacking("Left out, as [splits] omits their subjects", filter(names.is_unplaced, clips), ())
        ),
    )


def _skeleton(description: Mapping[str, Any]) -> Skeleton:
    joints, parents = description["joints"], description["parents"]
    if len({column_key(joint) for joint in joints}) < len(joints):
        raise PosecastError("two joints have the same name, but for case and punctuation")
    if unknown := [parent for parent in parents if isinstance(parent, str) and parent and parent not in joints]:
        raise PosecastError(f"the parent {unknown[0]!r} is not one of the joints")
    return Skeleton(
        joints=joints,
        parents=[parent if isinstance(parent, int) else joints.index(parent) if parent else -1 for parent in parents],
        root=description["root"],
        pairs=description.get("pairs", []),
        scales=description.get("groups", []),
    )


class _Names:
    """What a clip's name tells. By default its subject is the text before the first underscore."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self._form = description.get("names", "")
        pattern = re.escape(self._form).replace(r"\*", "[^/]*")
        for part in ("subject", "action"):
            pattern = pattern.replace(rf"\{{{part}\}}", f"(?P<{part}>[^/]+?)", 1)
        self._pattern = re.compile(pattern or "(?P<subject>[^_]*).*", re.DOTALL)
        self._excluded = set(description.get("exclude", ()))
        self.actions = description.get("actions") or ["all"]
        if ("action" in self._pattern.groupindex) != bool(description.get("actions")):
            raise PosecastError("actions and an {action} in names need each other")
        listed = [(subject, split) for split, subjects in description.get("splits", {}).items() for subject in subjects]
        self._splits = dict(listed)
        if twice := [subject for subject, split in listed if self._splits[subject] != split]:
            raise PosecastError(f"subject {twice[0]!r} is in two splits")

    def identify(self, path: PurePosixPath, head: Callable[[], bytes]) -> tuple[str, str] | None:
        name = "/".join(path.with_suffix("").parts[-1 - self._form.count("/") :])
        name = unicodedata.normalize("NFC", name)  # macOS stores accents apart from their letters
        if not self._pattern.fullmatch(name):
            return None
        if path.suffix.lower() in READERS:
            return name, "skeleton"
        return (name, "video") if re.fullmatch(VIDEO_SUFFIX, path.suffix.lower()) else None

    def place(self, clip: str) -> Placement:
        subject = self._parts(clip).get("subject", clip)
        if clip in self._excluded or self.is_unplaced(clip):
            return Placement(None, "", subject)
        return Placement(fingerprint(clip)[:2], self._splits.get(subject, ""), subject)

    def is_unplaced(self, clip: str) -> bool:
        """Whether [splits] omits its subject, as it does that of a list of participants."""
        subject = self._parts(clip).get("subject", clip)
        return bool(self._splits) and subject not in self._splits and clip not in self._excluded

    def action(self, clip: str) -> int:
        action = self._parts(clip).get("action", self.actions[0])
        if action not in self.actions:
            raise DamagedInputError(f"{clip}: its action {action!r} is not among the actions in clips.toml")
        return int(self.actions.index(action))

    def _parts(self, clip: str) -> dict[str, str]:
        match = self._pattern.fullmatch(clip)
        return match.groupdict() if match else {}


def _sightings(file: RawFile, arrays: Arrays, skeleton: Skeleton, units: str) -> tuple[int, Arrays]:
    positions = arrays["positions"]
    if not len(positions):
        raise file.damaged("holds no frames")
    frame = arrays.get("frame", np.arange(len(positions)))
    if len(bad := np.flatnonzero(~(np.diff(frame, prepend=-1) >= 1) | (frame != np.rint(frame)))):
        raise file.damaged(
            f"frame numbers must be whole and rise from 0 or more; entry {bad[0] + 1} is {frame[bad[0]]:g}"
        )
    if (frame[-1] + 1) * len(skeleton.joints) > MAX_JOINT_FRAMES:
        raise file.damaged(f"{frame[-1] + 1:g} frames are over the limit of {MAX_JOINT_FRAMES // len(skeleton.joints)}")
    positions = np.where(_missing(positions, skeleton)[..., None], np.nan, positions) * MM_IN[units]
    extents = (np.fmax.reduce(positions, axis=1) - np.fmin.reduce(positions, axis=1)).max(axis=1)
    if (extents > 0).any() and not BODY_MM[0] <= (size := np.median(extents[extents > 0])) <= BODY_MM[1]:
        raise file.damaged(f'with units = "{units}" its body is {size:.4g} mm across: check the units in clips.toml')
    return int(frame[-1]) + 1, {
        "frame": frame,
        "body": np.zeros(len(frame)),
        "positions": positions,
        "pixels": arrays.get("pixels", np.full((*positions.shape[:2], 2), np.nan)),
    }


def _missing(positions: Array, skeleton: Skeleton) -> Array:
    """Trackers write zeros for a lost joint. But in root-relative recordings the root is always at zero."""
    missing, root = (positions == 0).all(axis=2), skeleton.root_index
    if not np.nan_to_num(positions[:, root]).any():
        missing[:, root] = missing.all(axis=1)
    return missing | ~(np.abs(positions) < 1e12).all(axis=2)
