import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from detectors import FixedDetector
from hypothesis import settings
from made import GreyEncoder, walk

from posecast.cli import main
from posecast.pipeline.datasets import kinect
from posecast.pipeline.vision import boxes

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def models_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSECAST_MODELS", str(tmp_path_factory.mktemp("models")))
        patch.delenv("POSECAST_CACHE", raising=False)
        yield


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("POSECAST_SAMPLES"):
        pytest.skip("POSECAST_SAMPLES is not set")
    return Path(os.environ["POSECAST_SAMPLES"]).resolve()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "shards"


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    return tmp_path / "raw"


@pytest.fixture
def cli(cache):
    """Run a command on the test's cache and check its exit status. Returns its JSON, or else all it printed."""

    def run(*words, status=0):
        result = CliRunner().invoke(
            main, list(map(str, words)), env={"POSECAST_CACHE": str(cache)}, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words and result.stdout else result.output

    return run


@pytest.fixture
def encoder(monkeypatch):
    grey = GreyEncoder()
    monkeypatch.setattr("posecast.pipeline.stages.features.load_encoder", lambda *_, **__: grey)
    return grey


@pytest.fixture
def detector(monkeypatch):
    fixed = FixedDetector(boxes.extents(kinect.project(walk(1) * 1000))[0] + (-20, -40, 40, 20))
    monkeypatch.setattr("posecast.pipeline.stages.crop.load_detector", lambda *_, **__: fixed)
    return fixed


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """Flags for a real timm model that is small, with seeded weights in a file."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("backbone") / "tiny.safetensors"
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), path)
    return ["--backbone", "test_resnet", "--backbone-weights", str(path), "--input-px", "64"]


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no worker is left running one of them alone at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_project.py", "test_samples.py", "test_slurm.py"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
