"""Decoding a video in order, and refusing it unless frame t is certainly frame t.

Decoders conceal damage instead of raising, and neither seeking nor time stamps can be trusted. So frames
are counted, every decoded frame is checked, and the packets after the last wanted frame are counted too.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Protocol

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from posecast.core.arrays import Array
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.sources.raw import RawFile

MAX_MB, MAX_PIXELS = 65_536, 8192 * 4320
SHORTER_SIDE = 1080  # of the frame that boxes refer to, where the dataset has no frame size
# Other formats include playlists, which would open further files or the network.
CONTAINERS = "avi,mov,mp4,matroska,webm"
# These codecs escape runs of zeros, so such a run shows damage even in a frame that is not decoded.
ZERO_FREE_CODECS, ZERO_RUN = ("mpeg4", "h264", "hevc"), bytes(64)
ALIGN = 16  # a part of a frame on such borders converts to the same colours as the whole


class Frames(Protocol):
    """What the detector and the encoder ask of a `Video`, or of one live frame."""

    size: tuple[int, int]
    scale: float

    def frames(self, wanted: Array) -> Iterator[Any]: ...
    def image(self, frame: Any, size: tuple[int, int]) -> Array: ...
    def cut(self, frame: Any, box: Array) -> Array: ...


class Video:
    """`size` is upright. `scale` takes the pixels that boxes refer to to this video's."""

    def __init__(self, file: RawFile, content: IO[bytes], length: int, dataset: Dataset) -> None:
        self._file, self._content, self._length, self._spare = file, content, length, dataset.spare_frames(length)
        self._converters = threading.local()
        with self._open() as (container, stream):
            self._stored_size = width, height = stream.codec_context.width, stream.codec_context.height
            if not 0 < width * height <= MAX_PIXELS:
                raise file.damaged(f"its frame size of {width}x{height} is outside the limits")
            # Phones store frames sideways with a note, which AVI cannot hold.
            first = None if container.format.name == "avi" else next(container.decode(stream), None)
            self._degrees = first.rotation if first else 0
        self.size = self._turned(self._stored_size)
        try:
            self.scale = frame_scale(self.size, dataset)
        except ValueError as error:
            raise file.damaged(str(error)) from None

    def frames(self, wanted: Array) -> Iterator[av.VideoFrame]:
        """The frames numbered in `wanted`, ascending. Trust them only once the iterator has ended."""
        numbers, last = set(wanted.tolist()), wanted.max(initial=-1)
        packets = shown = fed = decoded = 0

        def decode(packet: Any) -> Iterator[av.VideoFrame]:
            nonlocal decoded
            for frame in codec.decode(packet):
                if frame.is_corrupt or (frame.width, frame.height) != self._stored_size:
                    raise self._file.damaged(f"the video is damaged at frame {decoded}")
                if decoded in numbers:
                    yield frame
                decoded += 1

        with self._open() as (container, stream):
            codec = stream.codec_context
            for packet in (packet for packet in container.demux(stream) if packet.size):
                if packet.is_corrupt or (codec.name in ZERO_FREE_CODECS and ZERO_RUN in bytes(packet).rstrip(b"\0")):
                    raise self._file.damaged(f"the video is damaged near frame {shown}")
                packets += 1
                shown += not packet.is_discard  # a trimmed MP4 keeps frames that it does not show
                if decoded <= last:
                    fed = shown
                    yield from decode(packet)
            yield from decode(None)
            whole = packets == stream.frames  # else the frames that it lacks may be from its middle
        if decoded != fed:
            raise self._file.damaged(f"only {decoded} of its first {fed} frames can be decoded")
        if abs(shown - self._length) > self._spare * whole or decoded <= last:
            raise self._file.damaged(f"the video has {shown} frames and its skeleton {self._length}")

    def image(self, frame: av.VideoFrame, size: tuple[int, int] | None = None) -> Array:
        """A frame as upright RGBX bytes, scaled to `size` if given. May be called from any thread."""
        return np.rot90(self._convert(frame, *self._turned(size or self.size)), self._degrees // 90)

    def cut(self, frame: av.VideoFrame, box: Array) -> Array:
        """The square `box` of a frame, black outside it. Converts little more than those pixels to RGB."""
        left, top, side = scaled_square(box, self.scale)
        x0, y0 = (max(start, 0) // ALIGN * ALIGN for start in (left, top))
        x1, y1 = (
            min(start + side + -(start + side) % ALIGN, end) for start, end in zip((left, top), self.size, strict=True)
        )
        if frame.format.name != "yuv420p" or self._degrees or x1 <= x0 or y1 <= y0 or x1 % 2 or y1 % 2:
            return square(self.image(frame), left, top, side)
        part = av.VideoFrame(x1 - x0, y1 - y0, "yuv420p")
        part.colorspace, part.color_range = frame.colorspace, frame.color_range
        for whole, small, step in zip(frame.planes, part.planes, (1, 2, 2), strict=True):
            _rows(small)[:, : small.width] = _rows(whole)[y0 // step : y1 // step, x0 // step : x1 // step]
        return square(self._convert(part, part.width, part.height), left - x0, top - y0, side)

    def _convert(self, frame: av.VideoFrame, width: int, height: int) -> Array:
        converter = vars(self._converters).setdefault("own", VideoReformatter())
        plane = converter.reformat(frame, width, height, "rgb0", threads=1).planes[0]
        return _rows(plane)[:, : 4 * width].reshape(height, width, 4)

    def _turned(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self._degrees % 180 else size

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        self._content.seek(0)
        options = {"format_whitelist": CONTAINERS}
        try:
            with av.open(self._content, "r", container_options=options) as container:
                if not container.streams.video or container.streams.video[0].codec_context is None:
                    raise self._file.damaged("holds no video that can be decoded")
                stream = container.streams.video[0]
                stream.codec_context.thread_count = 1  # threads hide damage, and the cores have other work
                yield container, stream
        except (av.FFmpegError, OSError) as error:
            raise self._file.damaged(f"the video cannot be decoded ({error.strerror})") from None


def frame_scale(size: tuple[int, int], dataset: Dataset) -> float:
    """From the pixels that boxes refer to to those of a frame of this size."""
    if not dataset.frame_size:
        return min(size) / SHORTER_SIDE
    (width, height), (full_width, full_height) = size, dataset.frame_size
    if abs(height - full_height * width / full_width) > 1:
        raise ValueError(f"is {width}x{height}, which is not {full_width}x{full_height} scaled evenly")
    return width / full_width


def scaled_square(box: Array, scale: float) -> tuple[int, int, int]:
    """Left, top and side."""
    left, top = np.rint(box[:2] * scale).astype(int).tolist()
    return left, top, max(round((box[2] - box[0]) * scale), 1)


def square(image: Array, left: int, top: int, side: int) -> Array:
    """That part of `image`, black where it lies outside. A view, where none does."""
    inside = image[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    if inside.shape[:2] == (side, side):
        return inside
    padded = np.zeros((side, side, image.shape[2]), np.uint8)
    padded[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return padded


def _rows(plane: Any) -> Array:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, -1)


@contextmanager
def open_video(file: RawFile, length: int, dataset: Dataset) -> Iterator[Video]:
    """Open the video of a clip of `length` frames."""
    with file.open(MAX_MB) as content:
        yield Video(file, content, length, dataset)
