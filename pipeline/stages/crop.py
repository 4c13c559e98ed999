"""Stage 5: a square crop around the person, for each frame that can be a window's last observed frame.

A row holds a `frame`, its `box` (left, top, right, bottom) and the `origin` of its centre. With a detector,
`searched` lists the frames that it saw, and `person_frame` and `person` what it found there, with confidence.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.core.errors import InputError, SettingsError
from posecast.core.settings import Settings, setting
from posecast.motion.missing import missing_joints
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.sources.raw import SourceGoneError
from posecast.pipeline.vision.boxes import ORIGINS, SKELETON, UNDETECTED, centres, extents, follow_person, squares
from posecast.pipeline.vision.frame_matching import same_timeline, timeline
from posecast.pipeline.vision.network import load_detector, once
from posecast.pipeline.vision.weights import detector_identity

from .select import selected
from .stage import Clip, Stage

if TYPE_CHECKING:
    from posecast.pipeline.vision.frames import Still

DETECTIONS = ("searched", "person_frame", "person", "weights_sha256")
_NOTHING = {"searched": np.empty(0, "<i4"), "person_frame": np.empty(0, "<i4"), "person": np.empty((0, 5), "<f4")}


@dataclass(frozen=True, kw_only=True)
class CropSettings(Settings):
    crop_px: int = setting(900, "Side of the crop around the person, in pixels of the full frame.", low=16, high=4096)
    crop_source: str = setting(
        "skeleton",
        "What the crop is centred on: the 2D skeleton, a detector's box or the projected 3D skeleton. "
        "auto is skeleton if a clip has one in 2D, else detector.  [default: skeleton; pku: detector; clips: auto]",
        choices=("skeleton", "detector", "projection", "auto"),
    )
    detector: str = setting("yolov5su", "A YOLOv5 model, by name (yolov5s, yolov5su, ...) or as a .pt file.")
    detector_pick: str = setting(
        "match",
        "Take the box that matches the selected skeleton, or the most confident.  [default: match; clips: confident]",
        choices=("match", "confident"),
    )

    @property
    def may_detect(self) -> bool:
        return self.crop_source in ("detector", "auto")


class NobodyError(InputError):
    """The detector finds no person in a live frame."""


class CropPolicy:
    """The rule that places the crop, shared by the `crop` stage, `predict` and live forecasts."""

    def __init__(self, dataset: Dataset, settings: Mapping[str, Any], machine: Machine, live: bool = False) -> None:
        if settings["crop_source"] == "projection" and not dataset.project:  # the file's camera is unknown
            settings = {**settings, "crop_source": "auto"}
        self._dataset, self._crop = dataset, CropSettings.pick(settings)
        # Without a detector this object is pickled for worker processes, and the lock in `once` cannot be pickled.
        self._detector: Any = once(lambda: load_detector(settings, machine, live)) if self._crop.may_detect else None

    def uses_detector(self, parsed: Arrays) -> bool:
        return self._crop.crop_source == "detector" or (self._crop.may_detect and not has_pixels(parsed))

    def place_clip(self, clip: Clip, frames: Array) -> Arrays:
        """Return the stage's arrays for those of `frames` in which a person can be located."""
        parsed, frames = clip.earlier["parse"], frames.astype("<i4")
        if has_pixels(parsed) and not self._dataset.frame_size and "video" in clip.files:
            raise clip.files["video"].damaged("clips.toml must give the frame_size that its clip's pixels refer to")
        skeletons = extents(selected(self._joints(parsed), clip.earlier))
        if not self.uses_detector(parsed):
            return self._rows(parsed, frames, centres(skeletons[frames]), np.full(len(frames), SKELETON, np.uint8))
        found = _NOTHING
        if clip.previous and same_timeline(clip.previous, parsed):
            found = found | {name: clip.previous[name] for name in DETECTIONS if name in clip.previous}

        def follow(found: Arrays) -> Arrays:
            seen = frames[np.isin(frames, found["searched"])]
            first, last = (np.searchsorted(found["person_frame"], seen, side) for side in ("left", "right"))
            people = [found["person"][a:b] for a, b in zip(first, last, strict=True)]
            return found | self._rows(parsed, seen, *follow_person(people, skeletons[seen], self._matches(skeletons)))

        try:
            return follow(self._search(clip, frames, found))
        except SourceGoneError as error:
            error.kept = follow(found) if len(found["searched"]) else None
            raise

    def place_frame(self, still: "Still", pose: Array, pixels: Any, held: Array | None) -> tuple[Array, Array | None]:
        """Return the box (1, 4) in a live frame, and the last detected centre, to be passed as `held` next time."""
        from posecast.pipeline.vision.frames import ONLY_FRAME
        from posecast.pipeline.vision.people import find_people

        parsed = {"positions": pose[None, ~missing_joints(pose[None])[0]]}
        if pixels is not None:
            pixels = np.asarray(pixels, np.float32)
            if pixels.shape[1:] != (2,) or not (seen := np.isfinite(pixels).all(1) & pixels.any(1)).any():
                raise InputError(f"pixels must be the joints' (u, v) in the image, as (joints, 2), not {pixels.shape}")
            parsed["pixels"] = pixels[None, seen] / still.scale  # trackers give a lost joint as NaN or (0, 0)
        joints = self._joints(parsed)
        middle = centres(skeleton := extents(joints))
        # A projection that misses the image shows that the poses are not in the camera's coordinates.
        if joints is not parsed.get("pixels") and not ((middle > 0) & (middle * still.scale < still.size)).all():
            middle[:], skeleton[:] = np.nan, np.nan
        if self.uses_detector(parsed):
            people = list(find_people(self._detector(), still, ONLY_FRAME))
            middle, origin = follow_person(people, skeleton, self._matches(skeleton))
            held = held if origin[0] == UNDETECTED else middle
            middle = middle if held is None else held
            if np.isnan(middle).any():
                raise NobodyError("the detector finds nobody in the image")
        elif np.isnan(middle).any():
            why = "these poses are not in the camera's coordinates" if self._dataset.project else "no camera is known"
            raise InputError(f"the person cannot be placed in the image, as {why}: give the 2D joints as pixels=")
        return squares(middle, self._crop.crop_px), held

    def _joints(self, parsed: Arrays) -> Array:
        return in_pixels(parsed, self._dataset, projected=self._crop.crop_source == "projection")

    def _matches(self, skeletons: Array) -> bool:
        return self._crop.detector_pick == "match" and not np.isnan(skeletons).all()

    def _rows(self, parsed: Arrays, frames: Array, middles: Array, origins: Array) -> Arrays:
        placed = ~np.isnan(middles[:, 0])
        return timeline(parsed) | {
            "frame": frames[placed],
            "box": squares(middles[placed], self._crop.crop_px),
            "origin": origins[placed],
            "tally": np.bincount(origins, minlength=len(ORIGINS))[None],
        }

    def _search(self, clip: Clip, frames: Array, found: Arrays) -> Arrays:
        """Add to `found` the people in those of `frames` that were not searched before."""
        from posecast.pipeline.vision.people import find_people
        from posecast.pipeline.vision.video import open_video

        frames = np.setdiff1d(frames, found["searched"])
        if not len(frames):
            return found
        with open_video(clip.files["video"], clip.earlier["parse"], self._dataset) as video:
            frames = frames[video.covers(frames)]
            people = list(find_people(self._detector(), video, frames))
        person_frame = np.concatenate([found["person_frame"], np.repeat(frames, [len(boxes) for boxes in people])])
        order = np.argsort(person_frame, kind="stable")
        return {
            "searched": np.union1d(found["searched"], frames),
            "person_frame": person_frame[order],
            "person": np.concatenate([found["person"], *people], dtype="<f4")[order],
            "weights_sha256": np.array([self._detector().weights_sha256], "S64"),
        }


def wanted_frames(frames: int, window: WindowSettings) -> Array:
    return np.arange(window.observed - 1, frames - window.future, dtype="<i4")


def in_pixels(parsed: Arrays, dataset: Dataset, projected: bool = False) -> Array:
    """Return the joints of each body in the image: as recorded, else projected, else NaN."""
    if not projected and has_pixels(parsed):
        return parsed["pixels"]
    positions = parsed["positions"]
    return dataset.project(positions) if dataset.project else np.full((*positions.shape[:2], 2), np.nan)


def has_pixels(parsed: Arrays) -> bool:
    return "pixels" in parsed and not np.isnan(parsed["pixels"]).all()


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    crop, window = CropSettings.pick(settings), WindowSettings.pick(settings)
    source, policy = crop.crop_source, CropPolicy(dataset, settings, machine)
    if (source == "skeleton" and not dataset.has_pixels) or (source == "projection" and not dataset.project):
        raise SettingsError(f"--crop-source {source} needs 2D joints or a known camera, which this dataset lacks")
    deciding = {"crop_px": crop.crop_px, "crop_source": source, "frame_size": dataset.frame_size}
    if crop.may_detect:
        deciding |= detector_identity(settings) | {"detector_pick": crop.detector_pick}
    if dataset.unrotated_pixels:
        deciding["unrotated_pixels"] = True
    return Stage(
        work=lambda clip: policy.place_clip(clip, wanted_frames(len(clip.earlier["parse"]["action"]), window)),
        reads=("parse", "select"),
        roles=("video",) if crop.may_detect or not dataset.frame_size else (),
        settings=deciding,
        extent=asdict(window),
        about={"tally": ORIGINS},
        version=2 if dataset.user_named and crop.may_detect else 1,
        needs_gpu=crop.may_detect,
        threaded=crop.may_detect,
    )
