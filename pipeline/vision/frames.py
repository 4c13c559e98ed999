"""What a video and a live camera's frame have in common: their geometry, and cutting a box out of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import InputError
from posecast.pipeline.datasets import Dataset

SHORTER_SIDE = 1080  # if a dataset has no frame size, boxes refer to a frame with this many pixels on its shorter side
ONLY_FRAME = np.zeros(1, int)  # the `rows` argument for a `Still`, which has one frame


class Orientation(NamedTuple):
    """One of the eight ways to rotate and mirror a picture: a transposition, and then flips."""

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def __str__(self) -> str:
        degrees = (90 if self.flip_x else 270) if self.transposed else 180 * self.flip_y
        return f"a rotation by {degrees} degrees clockwise" + (", mirrored" if sum(self) % 2 else "")

    def apply(self, image: Array) -> Array:
        image = image.swapaxes(0, 1) if self.transposed else image
        return image[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.transposed else size

    def undo(self, boxes: Array, size: tuple[int, int]) -> Array:
        """Map `boxes` (n, 4) from the reoriented picture, whose size is `size`, back to the original picture."""
        corners = boxes.reshape(-1, 2, 2)
        corners = np.sort(np.where([self.flip_x, self.flip_y], size - corners, corners), axis=1)
        return corners[..., :: -1 if self.transposed else 1].reshape(-1, 4)


class Frames(Protocol):
    """A video or a live frame, oriented like its 2D joints and boxes. `to_upright` turns it for the networks."""

    size: tuple[int, int]
    scale: float  # the factor from box coordinates to pixels of a frame of `size`
    to_upright: Orientation

    def frames(self, rows: Array) -> Iterator[Any]: ...
    def image(self, frame: Any, size: tuple[int, int]) -> Array: ...
    def cut(self, frame: Any, box: Array) -> Array: ...


class Still:
    """One RGB frame from a live camera."""

    to_upright = Orientation()

    def __init__(self, image: Any, dataset: Dataset) -> None:
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (3, 4) or not image.size:
            raise InputError(f"an image must be RGB bytes as (height, width, 3), not {image.dtype} as {image.shape}")
        self._image, self.size = image[..., :3], (image.shape[1], image.shape[0])
        if not (scale := frame_scale(self.size, dataset)):
            raise InputError(f"the image {wrong_shape(self.size, dataset)}")
        self.scale = scale

    def frames(self, rows: Array) -> Iterator[Array]:
        yield self._image

    def image(self, frame: Array, size: tuple[int, int]) -> Array:
        return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)

    def cut(self, frame: Array, box: Array) -> Array:
        return square(frame, *scaled_square(box, self.scale))


def frame_scale(size: tuple[int, int], dataset: Dataset) -> float | None:
    """Return the factor from box coordinates to pixels of a frame of `size`, or None for a wrong aspect ratio."""
    if not dataset.frame_size:
        return min(size) / SHORTER_SIDE
    (width, height), (full_width, full_height) = size, dataset.frame_size
    return width / full_width if abs(height - full_height * width / full_width) <= 1 else None


def wrong_shape(size: tuple[int, int], dataset: Dataset) -> str:
    return "is {}x{}, which is not {}x{} scaled evenly".format(*size, *dataset.frame_size or ())


def scaled_square(box: Array, scale: float) -> tuple[int, int, int]:
    """Return the left, the top and the side of a square box after scaling."""
    left, top = np.rint(box[:2] * scale).astype(int).tolist()
    return left, top, max(round((box[2] - box[0]) * scale), 1)


def square(image: Array, left: int, top: int, side: int) -> Array:
    """Return a square crop of `image`, padded with black where it reaches outside the image."""
    inside = image[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    if inside.shape[:2] == (side, side):
        return inside
    padded = np.zeros((side, side, image.shape[2]), np.uint8)
    padded[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return padded
