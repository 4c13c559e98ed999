"""A user's own torch module."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from manual import blocks
from runs import history, prepare_people

from posecast.cache import PosecastError, Windows
from posecast.cache.manifest import Manifest
from posecast.pipeline.datasets import kinect
from posecast.train import evaluate, train
from posecast.train.configure import configure
from posecast.train.models.lookup import model_class
from posecast.train.models.model import DataSpec
from posecast.train.runtime.state import _averaged

SOURCE = """
import pathlib
import torch
from torch import nn

pathlib.Path(__file__).with_suffix(".ran").touch()
SCALE = 10


class Net(nn.Module):
    def __init__(self, joints, observed, future, hidden=8):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(observed * joints * 3, hidden), nn.BatchNorm1d(hidden), nn.Linear(hidden, future * 3)
        )

    def forward(self, observed):
        steps = self.layers((observed - observed[:, -1:]).view(observed.shape[0], -1) / SCALE)
        return observed[:, -1:] + SCALE * steps.view(observed.shape[0], -1, 1, 3)
"""


class Still(torch.nn.Module):
    def __init__(self, joints, observed, future):
        super().__init__()
        self.offsets = torch.nn.Parameter(torch.ones(future, joints, 3))

    def forward(self, observed):
        return observed[:, -1:] + self.offsets


@pytest.fixture(scope="module")
def own(people, tmp_path_factory):
    """A run whose model's file has been deleted."""
    file = tmp_path_factory.mktemp("own") / "my_model.py"
    file.write_text(SOURCE)
    given = {"options": {"hidden": 16}, "epochs": 12, "keep_epochs": 2, "learning_rate": 0.05, "batch_size": 8}
    run = train(people, "clips", file.with_name("run"), model=f"{file}:Net", device="cpu", **given)
    file.with_suffix(".ran").unlink()
    file.unlink()
    return run


def test_it_is_scored_without_its_source_as_it_was_validated(own, people):
    scores = evaluate(people, "clips", own, split="val")
    assert scores["mpjpe"] == pytest.approx(min(row["val_mpjpe"] for row in history(own)), abs=1e-3)
    assert scores["mpjpe"] < 0.6 * scores["zero_velocity"]["mpjpe"] and scores["radius"]
    averaged = evaluate(people, "clips", own, split="val", last_epochs=True)["mpjpe"]
    assert averaged == pytest.approx(np.mean([row["val_mpjpe"] for row in history(own)[-2:]]), abs=1e-3)


def test_it_is_scored_on_another_up_axis(own, people, tmp_path):
    turned = evaluate(prepare_people(tmp_path, up="z"), "clips", own)
    assert turned["mpjpe"] == pytest.approx(evaluate(people, "clips", own)["mpjpe"], abs=0.01)


def test_it_is_served_without_its_source_and_without_torch(own, people, tmp_path):
    items = Windows(people, "clips", "test").batch(range(25))
    np.savez(tmp_path / "poses.npz", observed=items["observed"] + 500, future=items["future"] + 500)
    script = f"""
import sys, numpy as np
from posecast.forecast import Forecaster
poses = np.load("poses.npz")
print(np.linalg.norm(Forecaster.load({str(own)!r}).predict(poses["observed"]) - poses["future"], axis=-1).mean())
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert float(done.stdout) == pytest.approx(evaluate(people, "clips", own)["mpjpe"], abs=0.01)


def test_nothing_that_a_run_names_is_executed_and_resuming_asks_for_the_same_code(own, people, tmp_path, cli):
    run, file = shutil.copytree(own, tmp_path / "run"), tmp_path / "elsewhere.py"
    stored = json.loads((run / "run.json").read_text())
    stored["settings"]["model"] = f"{file}:Net"
    file.write_text(SOURCE.replace("SCALE = 10", "SCALE = 20"))
    words = ["train", "clips", "--cache", people, "--epochs", "13"]
    for code in (None, stored["model_code"]):  # also if it poses as a built-in model
        (run / "run.json").write_text(json.dumps(stored | {"model_code": code}))
        cli("evaluate", "clips", "--cache", people, "--run", run, status=0 if code else 1)
        asks = [
            cli(*words, *more, status=2 if code else 1)
            for more in (["--out", run], ["--out", tmp_path / "tuned", "--init", run])
        ]
    assert all("give --model" in text for text in asks) and not file.with_suffix(".ran").exists()

    assert "other code" in cli(*words, "--out", run, "--model", f"{file}:Net", status=2)
    file.write_text(SOURCE.replace("super().__init__()", "super().__init__()  # a comment") + "unused = 1\n")
    assert "resuming at step" in cli(*words, "--out", run, "--model", f"{file}:Net", "--option", "hidden=16")
    assert {path.suffix for path in run.glob("*.*")} <= {".json", ".jsonl", ".safetensors", ".onnx", ""}


def test_it_gets_the_default_models_window_and_recipe(people, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/of_mine.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    manifest = Manifest.open(people, "clips")
    ours, default = configure(manifest, {"model": "models.of_mine:Net"}), configure(manifest, {"init": "none"})
    assert ours.keywords | {"model": None, "options": None} == default.keywords | {"model": None, "options": None}
    assert ours.options == {"hidden": 8}


def test_it_may_have_a_loss_an_image_a_lazy_layer_and_a_seeded_constant(ntu, tmp_path):
    class Seeing(Still):
        def __init__(self, image_size, **window):
            super().__init__(**window)
            self.read, self.unregistered = torch.nn.LazyLinear(3), 20 * torch.randn(image_size)

        def forward(self, observed, image):
            return super().forward(observed) + self.read(image + self.unregistered)[:, None, None]

        def loss(self, forecast, truth):
            return 2 * (forecast - truth).norm(dim=-1).mean()

    run = train(ntu, "ntu", tmp_path / "run", model=Seeing, epochs=1, device="cpu")
    scores, (row,) = evaluate(ntu, "ntu", run, split="val"), history(run)
    assert run.needs_images and scores["uses_images"]
    assert row["val_loss"] == pytest.approx(2 * row["val_mpjpe"]) == pytest.approx(2 * scores["mpjpe"], rel=1e-5)


def test_it_computes_in_bfloat16_only_when_asked():
    seen = []
    probe = variant(forward=lambda m, x: seen.append((x @ torch.eye(3)).dtype) or x)
    for precision in ("auto", "bfloat16"):
        model = model_class(probe).build(DataSpec(skeleton=kinect.kept(), observed=2, future=2), {})
        model.accelerate(torch.device("cpu"), 1, precision)
        model(torch.zeros(1, 2, 22, 3))
    assert seen == [torch.float32, torch.bfloat16]


def variant(**members):
    return type("Variant", (Still,), members)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": variant(forward=lambda m, x: m.offsets)}, r"returns shape \(4, 25, 3\); .* = \(5, 4, 25, 3\)"),
        ({"model": variant(forward=lambda m, x: (x, x))}, "returns a tuple"),
        ({"model": variant(forward=lambda m, x: x)}, "does not depend on its parameters"),
        ({"model": variant(forward=lambda m, x: x @ m.offsets)}, r"fails on observed poses .*test_own_model.py, line"),
        ({"model": variant(loss=lambda m, a, b: a - b)}, "a single number"),
        (
            {"model": variant(forward=lambda m, x: x + m.offsets if x.sum() > 0 else x - m.offsets)},
            "cannot be exported",
        ),
        ({"model": torch.nn.Identity}, "no parameters"),
        ({"model": torch.nn.Linear, "options": {"in_features": 1, "out_features": 1}}, "joints"),
        ({"model": torch.nn.Linear}, "needs --option in_features=VALUE"),
        ({"model": Still(1, 1, 1)}, "not an instance"),
        ({"model": Still, "options": {"hiden": 3}}, "has no option 'hiden'"),
        ({"model": "nowhere.py:Net"}, "there is no file"),
        ({"model": "json:Net"}, "json defines no Net"),
    ],
)
def test_a_model_that_will_not_do_is_refused_before_training(people, tmp_path, given, message):
    with pytest.raises(PosecastError, match=message):
        train(people, "clips", tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_the_manuals_examples_run(ntu, tmp_path, monkeypatch, cli):
    (model, script), (commands,) = blocks("own-model.md", "python"), blocks("own-model.md", "sh")
    (tmp_path / "my_model.py").write_text(model)
    shutil.copytree(ntu, tmp_path / "shards")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_model", raising=False)
    training, scoring = (line.split()[1:] for line in commands.splitlines())
    assert "hidden=64" in cli(*training, "--steps", "1") and "my_model.py:Net" in cli(*scoring)
    exec(script, found := {})
    del sys.modules["my_model"]
    assert found["run"].options == {"hidden": 256} and found["scores"]["windows"] == 19


class Seeing(Still):
    def forward(self, observed, image):
        return super().forward(observed) + image.mean()


def test_a_layer_with_two_names_is_averaged_once():
    layer = torch.nn.Linear(1, 1)
    assert len(_averaged(torch.nn.Sequential(layer, layer))) == 2


def test_the_control_without_an_image_asks_for_a_default(ntu):
    with pytest.raises(PosecastError, match="image=None"):
        configure(Manifest.open(ntu, "ntu"), {"model": Seeing, "control": "no-image"})
