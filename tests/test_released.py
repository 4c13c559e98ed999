"""Shards and runs that released versions wrote, from synthetic clips. Every later version must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from posecast.cache import Windows
from posecast.forecast import Forecaster
from posecast.train.run import Run


@pytest.fixture(params=sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.name)
def released(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


def test_they_verify_score_forecast_report_and_resume(released, cli, cache, tmp_path):
    run = tmp_path / "run"
    assert cli("status", "clips", "--verify", "--json")["windows_with_features"] == released["windows"]
    assert "up to date" in cli("prepare", "clips")
    scores = cli("evaluate", "clips", "--run", run, "--precision", "float32", "--json")
    assert (scores["fingerprint"], scores["mpjpe"]) == (released["fingerprint"], pytest.approx(released["mpjpe"]))
    assert (scores["radius"] or {}) == pytest.approx(released.get("radius", {}), rel=0.01)
    item = Windows(cache, "clips", "test", with_features=True)[0]
    forecast = Forecaster.load(run).predict(item["observed"], item["features"])
    np.testing.assert_allclose(forecast, released["forecast"], atol=0.01)
    assert not cli("report", run, "--out", tmp_path / "report", "--json")["warnings"]
    assert "resuming at step 2" in cli("train", "clips", "--out", run, "--epochs", "3")


def test_a_fused_run_of_format_3_keeps_its_weights_until_a_twin_has_caught_up(cli, tmp_path):
    shutil.copytree(Path(__file__).with_name("released") / "0.3.0", tmp_path, dirs_exist_ok=True)

    def weights_after(*flags):
        cli("train", "clips", "--out", tmp_path / "run", *flags)
        return Run.open(tmp_path / "run").plain_weights().relative_to(tmp_path / "run").parts[0]

    assert weights_after() == weights_after("--epochs", "3", "--minutes", "1e-9") == "best-without-image.safetensors"
    assert weights_after() == "without-image"


@pytest.mark.parametrize("file", ["run/run.json", "shards/clips/default/manifest.json"])
def test_a_newer_format_is_refused(released, cli, tmp_path, file):
    path = tmp_path / file
    path.write_text(path.read_text().replace('"format": ', '"format": 9', 1))
    assert "upgrade it" in cli("evaluate", "clips", "--run", tmp_path / "run", status=1)
