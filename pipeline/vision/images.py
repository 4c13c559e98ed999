"""From a decoded frame to a network's input."""

from collections.abc import Iterator

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from ...cache.shard import Array
from .video import Video


def cut_boxes(video: Video, frames: Array, boxes: Array) -> Iterator[Image.Image]:
    """The RGB image in each frame's box, black outside the frame. Boxes are scaled with the video."""
    converter = VideoReformatter()
    corners = np.rint(boxes[:, :2] * video.scale).astype(int)
    sides = np.rint((boxes[:, 2:] - boxes[:, :2]) * video.scale).astype(int).clip(1)
    scaled = iter(np.concatenate([corners, corners + sides], axis=1).tolist())
    for frame in video.frames(frames):
        yield to_image(frame, converter).crop(next(scaled))


def to_image(frame: av.VideoFrame, converter: VideoReformatter) -> Image.Image:
    plane = converter.reformat(frame, format="rgb0", threads=1).planes[0]
    return Image.frombuffer("RGBX", (plane.width, plane.height), plane, "raw", "RGBX", plane.line_size, 1)


def resize(image: Image.Image, size: tuple[int, int]) -> Array:
    """Bilinear with antialiasing, as (height, width, 3) bytes."""
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))[..., :3]
