"""This module cuts boxes out of a video's frames and encodes them as image vectors with the backbone."""

import numpy as np
from PIL import Image

from posecast.core.arrays import Array

from .frames import Frames
from .network import Network


def resize(image: Array, size: tuple[int, int]) -> Array:
    """Resize RGB bytes to (width, height), bilinear with antialiasing."""
    return np.asarray(Image.fromarray(np.ascontiguousarray(image)).resize(size, Image.Resampling.BILINEAR))


def encode_boxes(encoder: Network, video: Frames, rows: Array, boxes: Array) -> Array:
    """Crop each box from the video frame of its clip row, and return the image vectors, (rows, features) float16."""

    def prepare(item: tuple[object, Array]) -> Array:
        crop = video.cut(*item)
        return crop if len(crop) <= encoder.resizes_up_to else resize(crop, encoder.size)

    vectors = encoder.map(prepare, zip(video.frames(rows), boxes, strict=True))
    return np.array([vector.astype("<f2") for vector in vectors], "<f2")
