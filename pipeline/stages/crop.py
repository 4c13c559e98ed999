"""Stage 5: a square about the person, for each frame that can end an observation.

A row holds a `frame`, its `box` (left, top, right, bottom) and the `origin` of its centre. With a detector,
`searched` lists the frames that it saw, and `person_frame` and `person` what it found there, with confidence.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.core.errors import SettingsError
from posecast.core.settings import Settings, setting
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.sources.raw import SourceGoneError
from posecast.pipeline.vision.boxes import ORIGINS, SKELETON, centres, extents, follow_person, squares
from posecast.pipeline.vision.network import Network, load_detector, once
from posecast.pipeline.vision.weights import detector_identity

from .select import selected
from .stage import Clip, Stage

DETECTIONS = ("searched", "person_frame", "person", "weights_sha256")
_NOTHING = {"searched": np.empty(0, "<i4"), "person_frame": np.empty(0, "<i4"), "person": np.empty((0, 5), "<f4")}


@dataclass(frozen=True, kw_only=True)
class CropSettings(Settings):
    crop_px: int = setting(900, "Side of the square about the person, in pixels of the full frame.", low=16, high=4096)
    crop_source: str = setting(
        "skeleton",
        "What the square follows: the 2D skeleton, a detector's box or the projected 3D skeleton. "
        "auto is the first where a clip has one, else the second.  [default: skeleton; pku: detector; clips: auto]",
        choices=("skeleton", "detector", "projection", "auto"),
    )
    detector: str = setting("yolov5su", "A YOLOv5 model, by name (yolov5s, yolov5su, ...) or as a .pt file.")
    detector_pick: str = setting(
        "match",
        "Take the box that matches the selected skeleton, or the most confident.  [default: match; clips: confident]",
        choices=("match", "confident"),
    )


def wanted_frames(frames: int, window: WindowSettings) -> Array:
    return np.arange(window.observed - 1, frames - window.future, dtype="<i4")


def in_pixels(parsed: Arrays, dataset: Dataset, projected: bool = False) -> Array:
    """Each sighting's joints in the image: as recorded, else projected, else NaN."""
    if not projected and has_pixels(parsed):
        return parsed["pixels"]
    positions = parsed["positions"]
    return dataset.project(positions) if dataset.project else np.full((*positions.shape[:2], 2), np.nan)


def has_pixels(parsed: Arrays) -> bool:
    return "pixels" in parsed and not np.isnan(parsed["pixels"]).all()


def uses_detector(crop: CropSettings, parsed: Arrays) -> bool:
    return crop.crop_source == "detector" or (crop.crop_source == "auto" and not has_pixels(parsed))


def place_crops(
    clip: Clip, frames: Array, dataset: Dataset, crop: CropSettings, detector: Callable[[], Network] | None
) -> Arrays:
    """The stage's rows for those of `frames` that have someone to follow."""
    parsed = clip.earlier["parse"]
    if has_pixels(parsed) and not dataset.frame_size and "video" in clip.files:
        raise clip.files["video"].damaged("clips.toml must give the frame_size that its clip's pixels refer to")
    skeletons = extents(selected(in_pixels(parsed, dataset, crop.crop_source == "projection"), clip.earlier))
    if not (detector and uses_detector(crop, parsed)):
        origins = np.full(len(frames), SKELETON, np.uint8)
        return _rows(frames, centres(skeletons[frames]), origins, len(skeletons), crop)
    found = _NOTHING
    if clip.previous and clip.previous["length"] == len(skeletons):  # else the video must be checked again
        found = found | {name: clip.previous[name] for name in DETECTIONS if name in clip.previous}
    try:
        return _follow(_search(detector, clip, dataset, frames, found), frames, skeletons, crop)
    except SourceGoneError as error:
        error.kept = _follow(found, frames, skeletons, crop) if len(found["searched"]) else None
        raise


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    crop, window = CropSettings.pick(settings), WindowSettings.pick(settings)
    source = crop.crop_source
    if (source == "skeleton" and not dataset.has_pixels) or (source == "projection" and not dataset.project):
        raise SettingsError(f"--crop-source {source} needs what this dataset lacks: 2D joints, or a known camera")
    detects = source in ("detector", "auto")
    # Without a detector the work goes to other processes, which a lock cannot.
    detector = once(lambda: load_detector(settings, machine)) if detects else None

    def work(clip: Clip) -> Arrays:
        return place_crops(clip, wanted_frames(len(clip.earlier["parse"]["action"]), window), dataset, crop, detector)

    deciding = {"crop_px": crop.crop_px, "crop_source": source, "frame_size": dataset.frame_size}
    if detects:
        deciding |= detector_identity(settings) | {"detector_pick": crop.detector_pick}
    return Stage(
        work=work,
        reads=("parse", "select"),
        roles=("video",) if detects or not dataset.frame_size else (),
        settings=deciding,
        extent=asdict(window),
        about={"tally": ORIGINS},
        threaded=detects,
    )


def _rows(frames: Array, middles: Array, origins: Array, length: int, crop: CropSettings) -> Arrays:
    placed = ~np.isnan(middles[:, 0])
    return {
        "frame": frames[placed],
        "box": squares(middles[placed], crop.crop_px),
        "origin": origins[placed],
        "length": np.array([length], "<i4"),
        "tally": np.bincount(origins, minlength=len(ORIGINS))[None],
    }


def _follow(found: Arrays, frames: Array, skeletons: Array, crop: CropSettings) -> Arrays:
    """`found`, and the rows of those of `frames` that were searched."""
    seen = frames[np.isin(frames, found["searched"])]
    first, last = (np.searchsorted(found["person_frame"], seen, side) for side in ("left", "right"))
    people = [found["person"][a:b] for a, b in zip(first, last, strict=True)]
    match = crop.detector_pick == "match" and not np.isnan(skeletons).all()
    return found | _rows(seen, *follow_person(people, skeletons[seen], match), len(skeletons), crop)


def _search(detector: Callable[[], Network], clip: Clip, dataset: Dataset, frames: Array, found: Arrays) -> Arrays:
    """`found`, with the people in those of `frames` that were not searched before."""
    from posecast.pipeline.vision.people import find_people
    from posecast.pipeline.vision.video import open_video

    frames = np.setdiff1d(frames, found["searched"])
    if not len(frames):
        return found
    with open_video(clip.files["video"], len(clip.earlier["parse"]["action"]), dataset) as video:
        network = detector()
        people = list(find_people(network, video, frames))
    person_frame = np.concatenate([found["person_frame"], np.repeat(frames, [len(boxes) for boxes in people])])
    order = np.argsort(person_frame, kind="stable")
    return {
        "searched": np.union1d(found["searched"], frames),
        "person_frame": person_frame[order],
        "person": np.concatenate([found["person"], *people], dtype="<f4")[order],
        "weights_sha256": np.array([network.weights_sha256], "S64"),
    }
