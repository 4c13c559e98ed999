"""Shards and runs that released versions wrote, from synthetic clips. Every later version must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from posecast.cache import Windows
from posecast.forecast import Forecaster
from posecast.train import evaluate, train
from posecast.train.run import FORMAT, Run
from posecast.train.storage.tensors import read_metadata, read_tensors, write_tensors


@pytest.fixture(params=sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.name)
def released(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


def test_they_verify_score_forecast_report_and_resume(released, cli, cache, tmp_path):
    run = tmp_path / "run"
    assert cli("status", "clips", "--verify", "--json")["windows_with_features"] == released["windows"]
    assert "up to date" in cli("prepare", "clips")
    scoring = ["evaluate", "clips", "--run", run, "--precision", "float32", "--json"]
    scores = cli(*scoring)
    assert (scores["fingerprint"], scores["mpjpe"]) == (released["fingerprint"], pytest.approx(released["mpjpe"]))
    assert (scores["radius"] or {}) == pytest.approx(released.get("radius", {}), rel=0.01)
    item = Windows(cache, "clips", "test", with_features=True)[0]
    forecast = Forecaster.load(run).predict(item["observed"], item["features"])
    np.testing.assert_allclose(forecast, released["forecast"], atol=0.01)
    assert not cli("report", run, "--out", tmp_path / "report", "--json")["warnings"]

    assert "nothing to do" in cli("train", "clips", "--out", run)  # but it writes the present format
    assert Run.open(run).format == FORMAT and cli(*scoring) == scores
    assert "resuming at step 2" in cli("train", "clips", "--out", run, "--epochs", "3")


def test_they_score_the_same_without_their_checkpoints(released, cache, tmp_path):
    for checkpoint in tmp_path.rglob("checkpoint.safetensors"):
        checkpoint.unlink()
    scores = evaluate(cache, "clips", tmp_path / "run", precision="float32")
    assert scores["mpjpe"] == pytest.approx(released["mpjpe"])
    assert (scores["radius"] or {}) == pytest.approx(released.get("radius", {}), rel=0.01)


def test_a_fused_run_of_format_3_keeps_its_weights_until_a_plain_run_has_caught_up(cache, tmp_path):
    shutil.copytree(Path(__file__).with_name("released") / "0.3.0", tmp_path, dirs_exist_ok=True)
    radius = tmp_path / "run/radius.safetensors"  # without its part for the image, the image had not helped
    kept = {name: array for name, array in read_tensors(radius).items() if "image" not in name}
    write_tensors(radius, kept, **read_metadata(radius))
    run = Run.open(tmp_path / "run")
    assert run.weights == "best-without-image.safetensors"
    assert train(cache, "clips", run, epochs=3, minutes=1e-9).weights_id == run.weights_id
    assert train(cache, "clips", run).weights != run.weights


def test_a_run_of_format_4_that_forecast_with_its_checkpoint_goes_on_doing_so(cache, tmp_path):
    shutil.copytree(Path(__file__).with_name("released") / "0.4.0", tmp_path, dirs_exist_ok=True)
    run = tmp_path / "run/without-image"
    (run / "run.json").write_text((run / "run.json").read_text().replace('"keep": "best"', '"keep": "last"'))
    shutil.copy(tmp_path / "run/best.safetensors", run)  # stands for an earlier epoch's
    before = Run.open(run)
    assert before.weights == "checkpoint.safetensors"
    identity, upgraded = before.weights_id, train(cache, "clips", run)
    (run / "checkpoint.safetensors").unlink()
    assert (upgraded.weights, upgraded.weights_id) == ("best.safetensors", identity)


@pytest.mark.parametrize("file", ["run/run.json", "shards/clips/default/manifest.json"])
def test_a_newer_format_is_refused(released, cli, tmp_path, file):
    path = tmp_path / file
    path.write_text(path.read_text().replace('"format": ', '"format": 9', 1))
    assert "upgrade it" in cli("evaluate", "clips", "--run", tmp_path / "run", status=1)
