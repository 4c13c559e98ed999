"""This module cuts boxes out of a video's frames and encodes them as image vectors with the backbone."""

import cv2
import numpy as np
from PIL import Image

from posecast.core.arrays import Array

from .frames import Frames
from .network import Network

THIRD = np.array([1, 2, 3, 2, 1], np.float32) / 9  # the bilinear filter that shrinks an image to a third
EDGES = np.r_[0:6, -6:0]  # the rows or columns that the two outermost ones are made from


def resize(image: Array, size: tuple[int, int]) -> Array:
    """Resize RGB bytes to (width, height), bilinear with antialiasing."""
    width, height = size
    if image.shape[:2] != (3 * height, 3 * width):
        return _resize_with_pil(image, size)
    # The default crop shrinks to a third, which OpenCV does over twice as fast. It filters the edges differently.
    small = cv2.resize(cv2.sepFilter2D(image, -1, THIRD, THIRD), size, interpolation=cv2.INTER_NEAREST_EXACT)
    small[[0, -1]] = _resize_with_pil(image[EDGES], (width, len(EDGES) // 3))[[0, -1]]
    small[:, [0, -1]] = _resize_with_pil(image[:, EDGES], (len(EDGES) // 3, height))[:, [0, -1]]
    return small


def _resize_with_pil(image: Array, size: tuple[int, int]) -> Array:
    return np.asarray(Image.fromarray(np.ascontiguousarray(image)).resize(size, Image.Resampling.BILINEAR))


def encode_boxes(encoder: Network, video: Frames, rows: Array, boxes: Array) -> Array:
    """Crop each box from the video frame of its clip row, and return the image vectors, (rows, features) float16."""

    def prepare(item: tuple[object, Array]) -> Array:
        crop = video.cut(*item)
        return crop if len(crop) <= encoder.resizes_up_to else resize(crop, encoder.size)

    vectors = encoder.map(prepare, zip(video.frames(rows), boxes, strict=True))
    return np.array([vector.astype("<f2") for vector in vectors], "<f2")
