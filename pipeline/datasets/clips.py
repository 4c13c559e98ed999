"""A user's own recordings, in any readable format and with any skeleton. See docs/own-data.md."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from posecast.cache.manifest import Traits
from posecast.core.hashing import fingerprint
from posecast.motion.known import known_joints
from posecast.motion.timing import DEFAULT_FPS, same_rate
from posecast.motion.units import Units
from posecast.pipeline.readers import READERS
from posecast.pipeline.recordings.clips_toml import READING_KEYS, Description
from posecast.pipeline.recordings.joints import Body, describe_body
from posecast.pipeline.recordings.names import Names
from posecast.pipeline.recordings.poses import read_poses

from . import kinect
from .dataset import VIDEO_SUFFIX, Dataset, Placement, lacking
from .description import LOOKS_FOR, describe_file


def dataset(stored: Mapping[str, Any]) -> Dataset:
    """Build the dataset from a description as `find_description` returns it. No file is read."""
    description = Description.load(stored)
    body, names = describe_body(description), Names(description)
    fps = float(description.found.fps or description.fps or DEFAULT_FPS)
    is_kinect = not (description.joints or description.groups) and body.skeleton.joints == known_joints("kinect")
    # A user who lists `parents` has exported those joints, so the export is preferred to the tool's own file.
    own_exports = (".npz", ".csv") if description.parents or description.skeleton == "kinect" else ()

    def identify(path: PurePosixPath, head: Callable[[], bytes]) -> tuple[str, str] | None:
        suffix = path.suffix.lower()
        role = "skeleton" if suffix in READERS else "video" if re.fullmatch(VIDEO_SUFFIX, suffix) else None
        return (clip, role) if role and (clip := names.clip(path)) else None

    def place(clip: str) -> Placement:
        subject = names.subject(clip)
        shard = None if names.is_unplaced(clip) else fingerprint(clip)[:2]
        return Placement(shard, names.splits.get(subject, ""), subject)

    def notes(clips: Sequence[str]) -> list[str]:
        unplaced = [clip for clip in clips if names.is_unplaced(clip) and clip not in description.exclude]
        left_out = lacking("Left out, as [splits] omits their subjects", unplaced, ())
        return [*description.found.notes, *_skipped(description, body), *left_out]

    return Dataset(
        looks_for=f"{LOOKS_FOR} named like {description.names or '*'}, in folders and archives",
        identify=identify,
        suffixes=(*own_exports, *(suffix for suffix in READERS if suffix not in own_exports)),
        place=place,
        read=partial(read_poses, description=description, body=body, fps=fps),
        label=lambda clip, frames: {"action": np.full(frames, names.action(clip.name))},
        reading={"joints": body.skeleton.joints, "root": body.skeleton.root, "units": description.units},
        conversion={key: stored[key] for key in (*READING_KEYS, "frame_size") if key in stored and key != "up"},
        version=2,
        zero_is_missing=False,
        user_named=True,
        naming=description.names,
        excluded=description.exclude,
        splitting=[description.splits, description.seed],
        seed=description.seed,
        joint_remedy="List the other joints under `joints` in clips.toml; `posecast check` prints the present list.",
        recorded=body.skeleton,
        kept=body.skeleton.keep(kinect.kept().joints, kinect.kept().scales) if is_kinect else body.skeleton,
        head=body.head,
        foot=body.foot,
        fps=fps,
        up=description.up_axis,
        actions=names.actions,
        frame_size=description.frame_size,
        has_pixels=True,
        project=kinect.project if is_kinect and description.frame_size == kinect.FRAME_SIZE else None,
        unrotated_pixels=description.unrotated_pixels,
        defaults={"crop_source": "auto", "detector_pick": "confident"},
        traits=Traits(starts_pretrained=True),
        notes=notes,
    )


def dataset_for_file(
    path: Path,
    *,
    like: Mapping[str, Any] | None = None,
    fps: float | None = None,
    units: Units | None = None,
    up: str | None = None,
    recorded_fps: float | None = None,
) -> Dataset:
    """Build a dataset whose `read` gives one file's poses with its own skeleton and in its own axes.

    `units`, `up` and `recorded_fps` override the clips.toml beside the file. `like` is the description of a run's
    data, which fills in the rest if the file has the same joints. Without `like`, often lost joints are kept.
    The poses are at `fps`, unless the file is slower: no forecast could start between two of its samples.
    """
    given = {"units": units, "up": up, "recorded_fps": recorded_fps}
    described = describe_file(path, like, {key: value for key, value in given.items() if value is not None})
    found = described["found"]
    fps = fps or described.get("fps") or DEFAULT_FPS
    fps = min(fps, found["fps"]) if found["fps"] < DEFAULT_FPS and not same_rate(found["fps"], fps) else fps
    # With no up axis to turn the poses to, they stay in the file's own.
    found, up = found | {"fps": fps, "up": None}, found["up"]
    return replace(dataset(described | {"found": found}), up=up)


def _skipped(description: Description, body: Body) -> list[str]:
    """Say what cannot be done with this skeleton, and which key would allow it."""
    needs = {
        "the height rule is skipped (head, foot)": body.head and body.foot,
        "training mirrors nobody (pairs)": body.skeleton.pairs,
        "no bones are drawn or measured (parents)": len(body.skeleton.bones),
        "the up axis is unknown (up)": description.up_axis or not description.found.basis,
    }
    skipped = [what for what, given in needs.items() if not given]
    return [f"Until clips.toml gives the keys in brackets: {'; '.join(skipped)}."] if skipped else []
