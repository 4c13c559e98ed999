"""Training the shipped weights again, on synthetic takes in CMU's layout."""

import made
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from posecast.core.onnx import open_session
from posecast.motion.landmarks import LANDMARKS
from posecast.train import Run
from posecast.train.models.rig import make_rig
from posecast.train.network import load_network
from posecast.train.pretrained import GRAPH
from posecast.train.pretraining import cmu, loop
from posecast.train.pretraining.__main__ import main

KINECT_NAMES = {"pelvis": "spine_base", "chest": "spine_mid", "left_toe": "left_foot", "right_toe": "right_foot"}


def write_take(folder, name, mm_a_sample=60.0, jump_at=None):
    poses = made.walk(60, mm_a_sample)[:, [made.JOINTS.index(KINECT_NAMES.get(j, j)) for j in cmu.JOINTS]] * 1000
    if jump_at:
        poses[jump_at:] += 5000
    np.save(folder / f"{name}.npy", poses / cmu.UNIT_MM)


def steps_mm(motions):
    """The pelvis's step in each frame of 200 captured windows."""
    torch.manual_seed(0)
    splines, weights = motions.draw(torch.zeros(200, dtype=torch.bool))
    return (weights @ splines[:, 0]).diff(dim=1).norm(dim=-1)


@pytest.mark.parametrize(("take", "mm_a_frame"), [("05_01", 24), ("79_01", 12)])
def test_windows_have_the_takes_speed_and_never_span_a_jump(tmp_path, take, mm_a_frame):
    write_take(tmp_path, take, jump_at=30)
    steps = steps_mm(cmu.Motions(tmp_path, held_out=False)) / mm_a_frame
    assert 0.79 < steps.min() < 0.85 < 1.2 < steps.max() < 1.31


def test_a_held_out_take_is_not_trained_on_under_another_subjects_number(tmp_path):
    for take, speed in {"01_01": 120, "05_01": 30, "105_01": 120}.items():
        write_take(tmp_path, take, speed)
    assert steps_mm(cmu.Motions(tmp_path, held_out=False)).max() < 16
    assert steps_mm(cmu.Motions(tmp_path, held_out=True)).min() > 35


def test_the_command_writes_a_run_whose_graph_has_its_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("posecast.train.pretraining.tracker_faults.TRACKS_OF_A_KIND", 20)
    monkeypatch.setattr("posecast.train.pretraining.package.RADIUS_BATCHES", 1)
    monkeypatch.setattr(loop, "INITIAL_BATCHES", 1)
    write_take(tmp_path, "01_01", 50)
    write_take(tmp_path, "05_01")
    result = CliRunner().invoke(main, [str(tmp_path), "--out", str(tmp_path / "run"), "--steps", "2"])
    assert result.exit_code == 0, result.output
    run = Run.open(tmp_path / "run")
    assert run.radius().levels.shape == (5, 30, len(LANDMARKS))
    observed = (made.walk(12)[None, :, [made.JOINTS.index(KINECT_NAMES.get(j, j)) for j in LANDMARKS]] * 1000).astype(
        "f4"
    )
    inputs = {"observed": observed, **make_rig(run.skeleton, 30, "y", 12, 30)._asdict()}
    (future,) = open_session((run / GRAPH).read_bytes(), run / GRAPH, 1).run(None, inputs)
    assert np.abs(future - observed[:, -1:]).max() > 1
    np.testing.assert_allclose(future, load_network(run).predict(torch.from_numpy(observed)), atol=0.1)
