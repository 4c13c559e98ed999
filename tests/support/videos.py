"""Editing and opening small videos."""

import io
import tempfile
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from posecast.pipeline.sources.raw import RawFile
from posecast.pipeline.vision.video import open_video


def remuxed(content, container="mp4", edit=lambda stream: None, keep=lambda number: True):
    """The packets that `keep` accepts, in a stream that `edit` has changed."""
    result = io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(result, "w", container) as out:
        edit(stream := out.add_stream_from_template(source.streams.video[0]))
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            if keep(number):
                packet.stream = stream
                out.mux(packet)
    return result.getvalue()


@contextmanager
def opened(content, dataset, length):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "film")).write_bytes(content)
        with open_video(RawFile.loose(path), {"length": np.array([length])}, dataset) as video:
            yield video
