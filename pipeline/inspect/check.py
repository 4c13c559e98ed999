"""`posecast check`: testing raw files before `prepare`. It tries files for a few seconds and writes no shard."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from posecast.cache.manifest import DEFAULT_NAME, SPLITS, Manifest
from posecast.cache.missing import list_problems
from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Arrays
from posecast.core.devices import Machine
from posecast.core.hashing import fingerprint
from posecast.pipeline.datasets import Dataset, load_dataset
from posecast.pipeline.datasets.description import IncompleteError, draft_toml
from posecast.pipeline.preparation import plan
from posecast.pipeline.recordings.clips_toml import Description
from posecast.pipeline.sources.archives import is_solid
from posecast.pipeline.sources.raw import DamagedInputError, RawFile, SourceGoneError, unpacked
from posecast.pipeline.stages.crop import CropPolicy, wanted_frames
from posecast.pipeline.stages.stage import Clip, Stage
from posecast.pipeline.stages.table import IMAGE_STAGES
from posecast.pipeline.vision.boxes import squares
from posecast.pipeline.vision.network import load_detector, load_encoder
from posecast.pipeline.vision.weights import has_detector, has_encoder
from posecast.recipes.reading import recipe_settings

TIMED_FRAMES, MAX_VIDEO_NOTES = 32, 5
UNPACKED_BYTES_A_SECOND = 20e6
B3_FEATURES = 1536  # assumed while the weights are absent


class Cost(TypedDict):
    bytes: int
    seconds: float | None  # None while a network's weights are absent


@dataclass(kw_only=True)
class Report:
    """The keys of `posecast check --json`."""

    found: dict[str, int] = field(default_factory=dict)
    splits: dict[str, int] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    without_video: list[str] = field(default_factory=list)
    without_skeleton: list[str] = field(default_factory=list)
    tried: dict[str, int] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    weights: dict[str, bool] = field(default_factory=dict)
    workers: int = 0
    expected: dict[str, Cost] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    understood: list[str] = field(default_factory=list)  # how a user's own recordings were interpreted
    clips_toml: str = ""


@dataclass
class Trial:
    """Sums over the clips that were tried."""

    unreadable: list[str]
    notes: list[str] = field(default_factory=list)
    tried: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0  # of the skeleton stages
    raw_bytes: int = 0
    stored_bytes: int = 0
    frames: int = 0  # that would be cropped
    detected_frames: int = 0
    longest: tuple[Arrays, RawFile] | None = None  # the parse arrays and the video of a sound clip


def check(
    cache: str | os.PathLike[str],
    dataset: str,
    raw: Sequence[str | os.PathLike[str]] = (),
    *,
    name: str = DEFAULT_NAME,
    recipe: str | os.PathLike[str] | None = None,
    seconds: float = 10,
    jobs: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> dict[str, Any]:
    """Try the files under `raw` for `seconds`, write nothing, and return what `posecast check --json` prints.

    The other arguments are those of `prepare`.
    """
    machine = Machine(jobs=jobs, device=device)
    settings = recipe_settings(recipe, "prepare", dataset) | settings
    try:
        manifest, stages = plan(cache, dataset, raw, name, settings, machine)
    except IncompleteError as error:
        return asdict(Report(unreadable=error.questions, understood=error.summary, clips_toml=error.draft))
    data = load_dataset(dataset, manifest.description)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = _choose_clips(manifest, Path(scratch), seconds)
        with unpacked([file for files in chosen.values() for file in files.values()], Path(scratch)):
            trial = _try_files(manifest, data, stages, chosen, seconds)

    clips = {name: clip["files"] for name, clip in manifest.usable().items()}
    filmed = [name for name, files in clips.items() if "video" in files]
    report = Report(
        found={
            "clips": len(clips),
            "videos": len(filmed),
            "label_files": sum("labels" in files for files in clips.values()),
            "excluded_clips": sum(clip["shard"] is None for clip in manifest.clips.values()),
            "other_files": manifest.ignored_files,
        },
        splits=dict.fromkeys(SPLITS, 0) | Counter(filter(None, (manifest.clips[name]["split"] for name in clips))),
        missing=data.lacks(list(clips)),
        without_video=[name for name in clips if "features" in stages and "video" not in clips[name]],
        without_skeleton=manifest.orphans(),
        tried=dict(trial.tried),
        unreadable=list(dict.fromkeys(trial.unreadable)),
        workers=machine.workers,
        notes=[*manifest.notes, *trial.notes[:MAX_VIDEO_NOTES]],
    )
    if manifest.description:
        prepared = f"Prepared at {data.fps:g} frames a second, with the up axis {data.up or 'unknown'}"
        report.understood = [*Description.load(manifest.description).found.summary, prepared]
        report.clips_toml = draft_toml(manifest.description)

    def scale(names: Sequence[str]) -> float:
        """Return the size of the skeleton files of the clips `names`, relative to that of the clips that were tried."""
        return sum(RawFile(clips[name]["skeleton"]).copies[0].size for name in names) / trial.raw_bytes

    if trial.raw_bytes:
        workers, share = min(machine.workers, len(manifest.members())), scale(list(clips))
        cost = Cost(bytes=round(trial.stored_bytes * share), seconds=trial.seconds * share / workers)
        report.expected["skeleton stages"] = cost
    if "features" in stages and manifest.settings["images"] and (filmed or not manifest.description):
        report.weights[manifest.settings["backbone"]] = has_encoder(manifest.settings)
        if trial.detected_frames:
            report.weights[manifest.settings["detector"]] = has_detector(manifest.settings)
        if filmed and trial.raw_bytes:
            report.expected |= _image_costs(manifest, data, machine, trial, scale(filmed))
    return asdict(report)


def _choose_clips(manifest: Manifest, scratch: Path, seconds: float) -> dict[str, dict[str, RawFile]]:
    """Return the clips to try, shuffled. A solid (7z) archive is slow to unpack, so only its first clips are used."""
    chosen, room = {}, seconds * UNPACKED_BYTES_A_SECOND
    for name, clip in manifest.usable().items():
        files = {role: RawFile(entry, scratch) for role, entry in clip["files"].items()}
        solid = sum(file.copies[0].size for file in files.values() if is_solid(file.copies[0].source))
        if not solid or room >= 0:
            chosen[name], room = files, room - solid
    return {name: chosen[name] for name in sorted(chosen, key=fingerprint)}


def _try_files(
    manifest: Manifest, dataset: Dataset, stages: dict[str, Stage], clips: dict[str, dict[str, RawFile]], seconds: float
) -> Trial:
    """Run the skeleton stages and count the video's packets, clip by clip."""
    from posecast.pipeline.vision.video import open_video

    trial = Trial([problem["message"] for problem in list_problems(manifest, {})])
    window, crop = WindowSettings.pick(manifest.settings), CropPolicy(dataset, manifest.settings, Machine())
    deadline = time.monotonic() + seconds
    for name, files in clips.items():
        if time.monotonic() > deadline and trial.tried:
            trial.unreadable += [f"{file}: the file is empty" for file in files.values() if not file.copies[0].size]
            continue
        try:
            trial.tried["clips"] += 1
            began, made = time.perf_counter(), dict[str, Arrays]()
            for key in (key for key in stages if key not in IMAGE_STAGES):
                made[key] = stages[key].work(Clip(name, files, made, {}))
            trial.seconds += time.perf_counter() - began
            trial.raw_bytes += files["skeleton"].copies[0].size
            trial.stored_bytes += sum(array.nbytes for arrays in made.values() for array in arrays.values())
            length = len(made["parse"]["action"])
            frames = len(wanted_frames(length, window))
            trial.frames += frames
            trial.detected_frames += frames * crop.uses_detector(made["parse"])
            if "video" in files and manifest.settings["images"]:
                trial.tried["videos"] += 1
                with open_video(files["video"], made["parse"], dataset) as video:
                    list(video.frames(np.arange(0)))
                    trial.notes += [f"{files['video']}: {video.note}"] if video.note else []
                if not trial.longest or length > len(trial.longest[0]["action"]):
                    trial.longest = (made["parse"], RawFile(files["video"].entry))
        except DamagedInputError as error:
            trial.unreadable.append(str(error))
        except SourceGoneError:
            trial.tried["whose source has gone"] += 1
    return trial


def _image_costs(manifest: Manifest, dataset: Dataset, machine: Machine, trial: Trial, scale: float) -> dict[str, Cost]:
    """Time the networks on the start of one video, if their weights are here."""
    from posecast.pipeline.vision.images import encode_boxes
    from posecast.pipeline.vision.people import find_people
    from posecast.pipeline.vision.video import open_video

    settings, width = manifest.settings, B3_FEATURES
    each: dict[str, float] = {}  # seconds a frame
    if trial.longest:
        parsed, file = trial.longest
        with suppress(DamagedInputError), open_video(file, parsed, dataset) as video:
            frames = np.flatnonzero(video.covers(np.arange(len(parsed["action"]))))[:TIMED_FRAMES]
            boxes = squares(np.full((len(frames), 2), 540.0), settings["crop_px"])
            if has_encoder(settings):
                encoder = load_encoder(settings, machine)
                width = encode_boxes(encoder, video, frames[:4], boxes[:4]).shape[1]  # also warms it up
                each["features"] = _timed(lambda: encode_boxes(encoder, video, frames, boxes)) / len(frames)
            if trial.detected_frames and has_detector(settings):
                detector = load_detector(settings, machine)
                each["detector"] = _timed(lambda: list(find_people(detector, video, frames))) / len(frames)
    parts = {"detector": (trial.detected_frames, 60), "features": (trial.frames, 2 * width + 40)}  # frames, bytes each
    return {
        part: Cost(bytes=round(frames * scale * size), seconds=each[part] * frames * scale if part in each else None)
        for part, (frames, size) in parts.items()
        if frames
    }


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
