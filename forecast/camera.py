"""From a live frame to its image vector, through the code that made the shards."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from posecast.core.arrays import Array
from posecast.core.devices import Machine
from posecast.core.errors import InputError, PosecastError
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.stages.crop import CropSettings
from posecast.pipeline.vision.boxes import UNDETECTED, centres, extents, follow_person, squares
from posecast.pipeline.vision.images import encode_boxes
from posecast.pipeline.vision.network import Network, load_detector, load_encoder, once
from posecast.pipeline.vision.people import find_people
from posecast.pipeline.vision.video import frame_scale, scaled_square, square
from posecast.train.run import Run

ONLY_FRAME = np.zeros(1, int)


def run_encoder(run: Run, machine: Machine, live: bool) -> Network:
    """The very backbone that made the run's features."""
    assert run.encoder
    encoder = load_encoder(run.preparation, machine, live)
    if encoder.weights_sha256 != run.encoder["weights_sha256"]:
        raise PosecastError(f"{run.folder} was trained with other weights of {run.encoder['backbone']} than those here")
    return encoder


class Camera:
    def __init__(self, run: Run, dataset: Dataset, machine: Machine) -> None:
        self._dataset, self._crop = dataset, CropSettings.pick(run.preparation)
        self._encoder = once(lambda: run_encoder(run, machine, live=True))
        self._detector = once(lambda: load_detector(run.preparation, machine, live=True))

    def encode(self, image: Any, pose: Array, pixels: Any, held: Array | None = None) -> tuple[Array, Array | None]:
        """The vector, and the detected centre to pass as `held` next time, for a frame in which none is found."""
        still = Still(image, self._dataset)
        source = self._crop.crop_source
        detects = source == "detector" or (source == "auto" and pixels is None)
        skeleton = self._extent(still, pose, None if source == "projection" else pixels, needed=not detects)
        middle = centres(skeleton)
        if detects:
            match = self._crop.detector_pick == "match" and not np.isnan(skeleton).all()
            middle, origin = follow_person(list(find_people(self._detector(), still, ONLY_FRAME)), skeleton, match)
            held = held if origin[0] == UNDETECTED else middle
            middle = middle if held is None else held
            if np.isnan(middle).any():
                raise NobodyError("the detector finds nobody in the image")
        return encode_boxes(self._encoder(), still, ONLY_FRAME, squares(middle, self._crop.crop_px))[0], held

    def _extent(self, still: "Still", pose: Array, pixels: Any, needed: bool) -> Array:
        """Of the person in the image, as (1, 4); NaN if that is unknown and not `needed`."""
        if pixels is not None:
            pixels = np.asarray(pixels, np.float32)
            if pixels.ndim != 2 or pixels.shape[1] != 2 or not np.isfinite(pixels).all(axis=1).any():
                raise InputError(f"pixels must be the joints' (u, v) in the image, as (joints, 2), not {pixels.shape}")
            return extents(np.where(np.isfinite(pixels), pixels, np.nan)[None] / still.scale)
        if self._dataset.project:
            pixels = self._dataset.project(pose[np.isfinite(pose).all(axis=1) & pose.any(axis=1)])
            middle = centres(extent := extents(pixels[None]))[0]
            if np.isfinite(pixels).all() and (middle > 0).all() and (middle * still.scale < still.size).all():
                return extent
        if needed:
            why = "these poses are not in the camera's coordinates" if self._dataset.project else "no camera is known"
            raise InputError(f"the person cannot be placed in the image, as {why}: give the 2D joints as pixels=")
        return np.full((1, 4), np.nan)


class NobodyError(InputError):
    """No person in a frame."""


class Still:
    """One RGB frame, to be used as a `Video`."""

    def __init__(self, image: Any, dataset: Dataset) -> None:
        self._image = image = np.asarray(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (3, 4) or not image.size:
            raise InputError(f"an image must be RGB bytes as (height, width, 3), not {image.dtype} as {image.shape}")
        self.size = (image.shape[1], image.shape[0])
        try:
            self.scale = frame_scale(self.size, dataset)
        except ValueError as error:
            raise InputError(f"the image {error}") from None

    def frames(self, wanted: Array) -> Iterator[Array]:
        yield self._image

    def image(self, frame: Array, size: tuple[int, int]) -> Array:
        return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)

    def cut(self, frame: Array, box: Array) -> Array:
        return square(frame, *scaled_square(box, self.scale))
