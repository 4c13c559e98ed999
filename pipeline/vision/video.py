"""Decoding a video in order, and refusing it unless frame t is certainly frame t.

Decoders conceal damage instead of raising, and neither seeking nor time stamps can be trusted. So frames
are counted, every decoded frame is checked, and the packets after the last wanted frame are counted too.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import av

from ...cache.shard import Array
from ..datasets import Dataset
from ..raw import RawFile

MAX_MB, MAX_PIXELS = 65_536, 8192 * 4320
# Other formats include playlists, which would open further files or the network.
CONTAINERS = "avi,mov,mp4,matroska,webm"
# These codecs escape runs of zeros, so such a run shows damage even in a frame that is not decoded.
ZERO_FREE_CODECS, ZERO_RUN = ("mpeg4", "h264", "hevc"), bytes(64)


class Video:
    """`scale` is the size of this video's pixels in those that boxes refer to."""

    def __init__(self, file: RawFile, container: av.container.InputContainer, length: int, dataset: Dataset):
        self._file, self._container, self._length = file, container, length
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise file.damaged("holds no video that can be decoded")
        self._stream = container.streams.video[0]
        self._stream.codec_context.thread_count = 1  # threads hide damage, and every core has a clip anyway
        width, height = self.size = (self._stream.width, self._stream.height)
        if not 0 < width * height <= MAX_PIXELS:
            raise file.damaged(f"its frame size of {width}x{height} is outside the limits")
        full_width, full_height = dataset.frame_size
        self.scale = width / full_width
        if abs(height - full_height * self.scale) > 1:
            raise file.damaged(f"is {width}x{height}, which is not {full_width}x{full_height} scaled evenly")

    def frames(self, wanted: Array) -> Iterator[av.VideoFrame]:
        """The frames numbered in `wanted`, ascending. Trust them only once the iterator has ended."""
        numbers, last = set(wanted.tolist()), wanted.max(initial=-1)
        codec = self._stream.codec_context
        packets = fed = decoded = 0
        for packet in self._container.demux(self._stream):
            if not packet.size:
                continue
            if packet.is_corrupt or (codec.name in ZERO_FREE_CODECS and ZERO_RUN in bytes(packet).rstrip(b"\0")):
                raise self._file.damaged(f"the video is damaged near frame {packets}")
            packets += 1
            if decoded <= last:
                fed += 1
                for frame in codec.decode(packet):
                    self._check(frame, decoded)
                    if decoded in numbers:
                        yield frame
                    decoded += 1
        for frame in codec.decode(None):
            self._check(frame, decoded)
            if decoded in numbers:
                yield frame
            decoded += 1
        if decoded != fed:
            raise self._file.damaged(f"only {decoded} of its first {fed} frames can be decoded")
        if packets != self._length:
            raise self._file.damaged(f"the video has {packets} frames and its skeleton {self._length}")

    def _check(self, frame: av.VideoFrame, number: int) -> None:
        if frame.is_corrupt or (frame.width, frame.height) != self.size:
            raise self._file.damaged(f"the video is damaged at frame {number}")


@contextmanager
def open_video(file: RawFile, length: int, dataset: Dataset) -> Iterator[Video]:
    """Open the video of a clip of `length` frames."""
    with file.open(MAX_MB) as content:
        try:
            options = {"format_whitelist": CONTAINERS}
            with av.open(content, "r", container_options=options, metadata_errors="ignore") as container:
                yield Video(file, container, length, dataset)
        except (av.FFmpegError, OSError) as error:
            raise file.damaged(f"the video cannot be decoded ({error.strerror})") from None
