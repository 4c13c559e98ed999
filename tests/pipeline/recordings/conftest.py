import made
import pytest
from formats import SKELETON

from posecast.pipeline.datasets import clips
from posecast.pipeline.datasets.description import find_description
from posecast.pipeline.sources.raw import RawFile


@pytest.fixture
def prepare(cli, raw):
    """Write files and a clips.toml of `keys`, if there are any, and run `prepare`."""

    def run(files, status=0, **keys):
        made.write(raw, files | ({"clips.toml": made.toml(**keys)} if keys else {}))
        return cli("prepare", "clips", "--raw", raw, status=status)

    return run


@pytest.fixture
def convert(tmp_path_factory):
    """Return the dataset of some files and each file's parse arrays, without writing shards."""

    def run(files, **keys):
        folder = made.write(tmp_path_factory.mktemp("raw"), files | {"clips.toml": made.toml(**keys)})
        dataset = clips.dataset(find_description([str(folder)], {}))
        return dataset, *(dataset.read(RawFile.loose(folder / name))[1] for name in files)

    return run


@pytest.fixture
def stated():
    """A clips.toml that leaves nothing to find."""
    return SKELETON | {"fps": 30, "units": "mm"}
