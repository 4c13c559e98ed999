"""From a video's boxes to a backbone's input, and on to image vectors."""

import numpy as np
from PIL import Image

from posecast.core.arrays import Array

from .frames import Frames
from .network import Network


def resize(image: Array, size: tuple[int, int]) -> Array:
    """Resize RGB bytes to (width, height), bilinear with antialiasing."""
    return np.asarray(Image.fromarray(np.ascontiguousarray(image)).resize(size, Image.Resampling.BILINEAR))


def encode_boxes(encoder: Network, video: Frames, rows: Array, boxes: Array) -> Array:
    """Return the vector of each row's box, as (rows, features) in float16."""

    def prepare(item: tuple[object, Array]) -> Array:
        crop = video.cut(*item)
        return crop if len(crop) <= encoder.resizes_up_to else resize(crop, encoder.size)

    vectors = encoder.map(prepare, zip(video.frames(rows), boxes, strict=True))
    return np.array([vector.astype("<f2") for vector in vectors], "<f2")
