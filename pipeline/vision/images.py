"""From a video's boxes to a backbone's input, and on to image vectors."""

import cv2
import numpy as np
from PIL import Image

from posecast.core.arrays import Array

from .network import Network
from .video import Frames


def resize(image: Array, size: tuple[int, int]) -> Array:
    """RGB or RGBX to (height, width, 3) bytes, bilinear with antialiasing."""
    if image.shape[:2] == (3 * size[1], 3 * size[0]):
        return _third(cv2.transpose(_third(cv2.transpose(image))))[..., :3]
    return np.asarray(Image.fromarray(image[..., :3]).resize(size, Image.Resampling.BILINEAR))


def _third(image: Array) -> Array:
    """A third of the rows, with the very bytes that PIL gives, in a third of its time.

    At 3:1 its filter has the weights 1 2 3 2 1. At the edges it loses a 1, and halves round up.
    """
    above, middle, below = image.reshape(len(image) // 3, 3, -1).swapaxes(0, 1)
    sums = np.add(above, below, dtype=np.uint16)
    sums += middle
    sums += sums
    sums += middle
    sums[1:] += below[:-1]
    sums[:-1] += above[1:]
    rows = cv2.convertScaleAbs(sums, alpha=1 / 9)
    rows[[0, -1]] = (sums[[0, -1]] + 4) >> 3
    return rows.reshape(-1, *image.shape[1:])


def encode_boxes(encoder: Network, video: Frames, frames: Array, boxes: Array) -> Array:
    """(frames, features) in float16."""

    def prepare(item: tuple[object, Array]) -> Array:
        crop = video.cut(*item)
        return crop if len(crop) <= encoder.resizes_up_to else resize(crop, encoder.size)

    features = np.empty((0, 0), "<f2")
    wanted = zip(video.frames(frames), boxes, strict=True)
    for row, vector in enumerate(encoder.map(prepare, wanted)):
        if not row:
            features = np.empty((len(frames), len(vector)), "<f2")
        features[row] = vector
    return features
