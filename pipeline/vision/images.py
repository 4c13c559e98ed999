"""From a video's frames to crops, and from crops to image vectors."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from ...cache.shard import Array
from .network import Network
from .video import Video


def cut_box(image: Image.Image, box: Array, scale: float) -> Image.Image:
    """The part of `image` in `box` times `scale`, black outside the frame."""
    left, top = np.rint(box[:2] * scale).astype(int).tolist()
    side = max(round((box[2] - box[0]) * scale), 1)
    return image.crop((left, top, left + side, top + side))


def cut_boxes(video: Video, frames: Array, boxes: Array) -> Iterator[Image.Image]:
    for frame, box in zip(video.frames(frames), boxes, strict=True):
        yield cut_box(video.image(frame), box, video.scale)


def resize(image: Image.Image, size: tuple[int, int]) -> Array:
    """Bilinear with antialiasing, as (height, width, 3) bytes."""
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))[..., :3]


def encode_boxes(encoder: Network, video: Video, frames: Array, boxes: Array) -> Array:
    """(frames, features) in float16."""
    features = np.empty((0, 0), "<f2")
    for row, vector in enumerate(encoder.map(lambda crop: resize(crop, encoder.size), cut_boxes(video, frames, boxes))):
        if not row:
            features = np.empty((len(frames), len(vector)), "<f2")
        features[row] = vector
    return features
