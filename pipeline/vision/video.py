"""Decoding a video in order, and refusing it unless its frames can be matched to the poses with certainty.

Decoders conceal damage instead of raising, and seeking cannot be trusted. So every packet is checked and counted when
the video is opened, and frames are then decoded from the start, counted and checked too.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from posecast.core.arrays import Array, Arrays
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.sources.raw import RawFile

from .frame_matching import NO_FRAME, MismatchError, match_by_row, match_by_time, timeline
from .frames import Orientation, frame_scale, scaled_square, square, wrong_shape

MAX_MB, MAX_PIXELS, MAX_PIXEL_ASPECT = 65_536, 8192 * 4320, 4
# Other formats include playlists, which would open further files or the network.
CONTAINERS = "avi,mov,mp4,matroska,webm"
# These codecs escape runs of zeros, so such a run shows damage even in a frame that is not decoded.
ZERO_FREE_CODECS, ZERO_RUN = ("mpeg4", "h264", "hevc"), bytes(64)
HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
TO_SDR: dict[str, Any] = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
ROTATION_NOTE = (
    "the video is tagged with {}. 2D joints and frame_size are taken to refer to the picture that a player shows; "
    "if they refer to the stored one, put unrotated_pixels = true in clips.toml"
)

_converters = threading.local()  # a tone mapper takes seconds to build, so each thread keeps its own across videos


@contextmanager
def open_video(file: RawFile, arrays: Arrays, dataset: Dataset) -> Iterator["Video"]:
    """Open a clip's video and match its frames to the clip's rows. `arrays` come from the parse or crop stage."""
    with file.open(MAX_MB) as content:
        yield Video(file, content, timeline(arrays), dataset)


class Video:
    """A video as `Frames`, addressed by the rows of its clip. `numbers` holds the frame of each row."""

    def __init__(self, file: RawFile, content: IO[bytes], timeline: Arrays, dataset: Dataset) -> None:
        self._file, self._content = file, content
        with self._open() as (container, stream):
            self._stored_size = width, height = stream.codec_context.width, stream.codec_context.height
            aspect = float(stream.sample_aspect_ratio or 1)
            if not (0 < width * height <= MAX_PIXELS and 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT):
                raise file.damaged(f"its frames of {width}x{height}, at pixel aspect {aspect:g}, are past the limits")
            self.numbers = self._match(container, stream, timeline, dataset)
            tag = Orientation() if container.format.name == "avi" else self._read_tag()  # AVI has no rotation tag
        self._from_stored, self.to_upright = (Orientation(), tag) if dataset.unrotated_pixels else (tag, Orientation())
        self.note = ROTATION_NOTE.format(tag) if any(self._from_stored) and dataset.frame_size else ""
        # Players stretch pixels that are not square, and OpenCV does not. The dataset's frame size picks the case.
        for stretch in (aspect, 1):
            self.size = self._from_stored.size((round(width * stretch), height))
            if scale := frame_scale(self.size, dataset):
                self.scale, self._stretch_left = scale, aspect / stretch
                return
        raise file.damaged(wrong_shape(self.size, dataset) + (f"; {self.note}" if self.note else ""))

    def covers(self, rows: Array) -> Array:
        return self.numbers[rows] != NO_FRAME

    def frames(self, rows: Array) -> Iterator[av.VideoFrame]:
        """Yield the video frame of each clip row in `rows`, which must ascend and must each have a frame (`covers`).

        Some damage raises only after the last frame, so exhaust the iterator before keeping any result.
        """
        uses = Counter(self.numbers[rows].tolist())
        last, fed, decoded = max(uses, default=-1), 0, 0

        def decode(packet: Any) -> Iterator[av.VideoFrame]:
            nonlocal decoded
            for frame in stream.codec_context.decode(packet):
                if frame.is_corrupt or (frame.width, frame.height) != self._stored_size:
                    raise self._file.damaged(f"the video is damaged at frame {decoded}")
                yield from [frame] * uses[decoded]
                decoded += 1

        with self._open() as (container, stream):
            for packet in (packet for packet in container.demux(stream) if packet.size):
                if decoded > last:
                    break
                fed += not packet.is_discard
                yield from decode(packet)
            yield from decode(None)
        if decoded != fed:
            raise self._file.damaged(f"only {decoded} of its first {fed} frames can be decoded")

    def image(self, frame: av.VideoFrame, size: tuple[int, int] | None = None) -> Array:
        """Return a frame as RGB bytes in standard dynamic range, scaled to `size` if given. Any thread may call it."""
        is_hdr = frame.color_trc in HDR_TRANSFERS
        converter = vars(_converters).setdefault(f"hdr={is_hdr}", VideoReformatter())
        width, height = self._from_stored.size(size or self.size)
        try:
            converted = converter.reformat(frame, width, height, "rgb24", threads=1, **(TO_SDR if is_hdr else {}))
        except (av.FFmpegError, OSError):
            found = f"{frame.format.name}, colour matrix {frame.colorspace}"
            raise self._file.damaged(f"its colours ({found}) cannot be made RGB: encode it again as BT.709") from None
        return self._from_stored.apply(converted.to_ndarray())

    def cut(self, frame: av.VideoFrame, box: Array) -> Array:
        """Return the square `box` of a frame: upright, with square pixels, and black outside the frame."""
        image, (left, top, side) = self.image(frame), scaled_square(box, self.scale)
        if self._stretch_left != 1:
            stretch = np.array((1, self._stretch_left) if self._from_stored.transposed else (self._stretch_left, 1))
            image = cv2.resize(image, None, fx=stretch[0], fy=stretch[1])
            left, top = np.rint((np.array([left, top]) + side / 2) * stretch - side / 2).astype(int).tolist()
        return self.to_upright.apply(square(image, left, top, side))

    def _match(self, container: Any, stream: Any, timeline: Arrays, dataset: Dataset) -> Array:
        """Check every packet without decoding it, and return the frame of each row."""
        packets, stamps, is_zero_free = 0, list[tuple[Any, Any]](), stream.codec_context.name in ZERO_FREE_CODECS
        for packet in (packet for packet in container.demux(stream) if packet.size):
            if packet.is_corrupt or (is_zero_free and ZERO_RUN in bytes(packet).rstrip(b"\0")):
                raise self._file.damaged(f"the video is damaged near frame {len(stamps)}")
            packets += 1
            if not packet.is_discard:  # a trimmed MP4 keeps frames that it does not show
                stamps.append((packet.pts, packet.dts))
        is_avi = container.format.name == "avi"  # AVI has no presentation times
        ticks = np.sort([dts if is_avi or pts is None else pts for pts, dts in stamps] or [0]).astype(float)
        steps = np.diff(ticks)
        # Matroska states no frame count, so there only a hole in time shows that frames were lost.
        is_whole = packets == stream.frames if stream.frames else steps.max(initial=0) <= 1.5 * steps.min(initial=1e18)
        length = int(timeline["length"][0])
        try:
            if "clock" not in timeline or not stamps:
                return match_by_row(length, len(stamps), dataset.spare_frames(length) if is_whole else 0)
            if stream.frames not in (0, packets, is_avi and ticks[-1] + 1):  # AVI counts the frames that it skips
                raise MismatchError(f"the video holds only {packets} of its {stream.frames} frames")
            shown_at = (ticks - ticks[0]) * float(stream.time_base)
            return match_by_time(timeline["time"], timeline["clock"], shown_at, is_whole)
        except MismatchError as error:
            raise self._file.damaged(str(error)) from None

    def _read_tag(self) -> Orientation:
        """Return the orientation in the video's display matrix, which phones set instead of rotating the frames."""
        with self._open() as (container, stream):
            first = next(container.decode(stream), None)
            matrix = first.side_data.get("DISPLAYMATRIX") if first else None
            if matrix is None:
                return Orientation()
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # (x, y) goes to (ax + cy, bx + dy)
        return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        self._content.seek(0)
        try:
            with av.open(self._content, "r", container_options={"format_whitelist": CONTAINERS}) as container:
                if not container.streams.video or container.streams.video[0].codec_context is None:
                    raise self._file.damaged("holds no video that can be decoded")
                stream = container.streams.video[0]
                stream.codec_context.thread_count = 1  # threads hide damage, and the cores have other work
                yield container, stream
        except (av.FFmpegError, OSError) as error:
            raise self._file.damaged(f"the video cannot be decoded ({error.strerror})") from None
