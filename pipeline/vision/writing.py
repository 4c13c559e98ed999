"""Encoding frames as a video."""

import io
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain

import av
import cv2

from posecast.core.arrays import Array


def video_bytes(frames: Iterable[Array], codec: str = "mpeg4", container: str = "avi", fps: float = 30) -> bytes:
    """Encode RGB frames, with a keyframe every 12 frames. The default codec is that of NTU's videos."""
    frames, content = iter(frames), io.BytesIO()
    first = next(frames)
    with av.open(content, "w", format=container) as file:
        stream = file.add_stream(codec, rate=Fraction(fps).limit_denominator(1001))
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = first.shape[:2]
        encoder.gop_size, encoder.bit_rate = 12, 2 * first.size
        for frame in chain([first], frames):
            planes: Array = cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        file.mux(stream.encode(None))
    return content.getvalue()
