"""Preparations that many tests read, and none changes."""

import made
import pytest
from runs import SMALL, prepare_people

from posecast.pipeline import prepare
from posecast.train import train


@pytest.fixture(scope="session")
def prepare_ntu(tmp_path_factory):
    def make(files, **settings):
        folder = tmp_path_factory.mktemp("ntu")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("posecast.pipeline.stages.features.load_encoder", lambda *_, **__: made.GreyEncoder())
            prepare(folder / "shards", "ntu", [made.write(folder / "raw", files)], jobs=1, **settings)
        return folder / "shards"

    return make


@pytest.fixture(scope="session")
def ntu(prepare_ntu):
    """Two training clips, one for validation and one for testing, each of 19 windows with image features."""
    return prepare_ntu(made.ntu_files(frames=60, videos=True))


@pytest.fixture
def fit(ntu, tmp_path):
    """Train a small model on `ntu`, into a folder of this name."""
    return lambda name="run", **given: train(ntu, "ntu", tmp_path / name, **SMALL | given)


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    """`clips` with enough validation clips for a radius."""
    return prepare_people(tmp_path_factory.mktemp("people"))
