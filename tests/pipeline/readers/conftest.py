import pytest

from posecast.pipeline.readers import Layout, read_recording
from posecast.pipeline.sources.raw import RawFile


@pytest.fixture
def read(tmp_path):
    """Read bytes as a file with this suffix."""

    def run(suffix, content, **layout):
        path = tmp_path / f"take{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_recording(RawFile.loose(path), Layout(**layout))

    return run
