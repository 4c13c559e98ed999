"""One training from its start to its end."""

import os
import subprocess
import sys
import time

import made
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from runs import SMALL, history

from posecast.cache import PosecastError, Windows
from posecast.train import Run, evaluate, train
from posecast.train.data.batches import Batches
from posecast.train.data.shuffled_images import of_other_clips
from posecast.train.runtime.distributed import ProcessGroup
from posecast.train.runtime.memory import free_bytes


def test_training_beats_zero_velocity_and_keeps_the_best_epoch(fit, ntu, cli):
    run = fit(epochs=25, learning_rate=0.03)
    scores = evaluate(ntu, "ntu", run, split="val")
    assert scores["mpjpe"] < 0.5 * scores["zero_velocity"]["mpjpe"]
    assert scores["mpjpe"] == pytest.approx(min(history(run), key=lambda row: row["val_loss"])["val_mpjpe"])
    again = cli("train", "ntu", "--cache", ntu, "--out", run)
    assert "learning_rate=0.03" in again and "nothing to do" in again


def test_a_run_is_a_path_and_opens_without_torch(people, tmp_path):
    run = train(people, "clips", tmp_path / "run", **SMALL, epochs=1)
    assert os.fspath(run) == str(run) == str(tmp_path / "run") and (run / "run.json").exists()
    script = f"""
import sys
import numpy as np
from posecast.cli import main
from posecast.train import Run
main(["train", "--help"], standalone_mode=False)
run = Run.open({str(run)!r})
assert run.is_finished and run.progress().epoch == 1 and run.weights_id == {run.weights_id!r} and run.up == "y"
poses = np.zeros((4, len(run.skeleton.joints), 3), np.float32)
assert run.radius()(poses, poses).shape == poses.shape[:2] and "torch" not in sys.modules
"""
    shown = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert shown.index("Model:") < shown.index("--width") < shown.index("Training:") < shown.index("--epochs")


def test_the_help_lists_every_flag(cli):
    from posecast.cli.commands.train import train

    shown = cli("train", "--help")
    assert all(param.opts[-1] in shown for param in train.params if param.name != "dataset")


def test_a_gate_without_its_image_may_train_backwards(fit, ntu):
    run = fit(iaa="p1", control="no-image", augment="reverse", steps=1)
    assert not evaluate(ntu, "ntu", run)["uses_images"]


def test_minutes_stops_with_a_usable_run(fit, ntu):
    run = fit(minutes=1e-9)
    assert run.progress().step == 1 and not run.is_finished
    scores = evaluate(ntu, "ntu", run)
    assert np.isfinite(scores["mpjpe"]) and "it stopped at step 1" in scores["notes"][0]


def test_a_batch_too_large_is_refused_beforehand(ntu, tmp_path, monkeypatch):
    monkeypatch.setattr("posecast.train.runtime.memory.free_bytes", lambda group: 330 << 20)
    with pytest.raises(PosecastError, match="use --batch-size 16 or less"):
        train(ntu, "ntu", tmp_path / "run", model="traj-gcn", batch_size=2048, device="cpu")
    with pytest.raises(PosecastError, match="--iaa-layers"):
        train(ntu, "ntu", tmp_path / "run", iaa="p1", device="cpu")
    assert not (tmp_path / "run").exists()


def test_free_memory_heeds_the_jobs_limit(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert free_bytes(ProcessGroup(torch.device("cpu"))) < 100 << 20


def test_a_gated_run_needs_its_images_and_the_same_features(fit, ntu, prepare_ntu):
    run = fit(steps=1, iaa="p1")
    assert evaluate(ntu, "ntu", run)["uses_images"]
    with pytest.raises(PosecastError, match="needs an image"):
        evaluate(ntu, "ntu", run, with_features=False)
    with pytest.raises(PosecastError, match="needs features from"):
        evaluate(prepare_ntu(made.ntu_files([made.TEST], 45, True), input_px=224), "ntu", run)


def test_damaged_weights_are_refused(fit, ntu):
    run = fit(epochs=1)
    content = run.weights_path.read_bytes()
    run.weights_path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(PosecastError, match="wrong checksum"):
        evaluate(ntu, "ntu", run)


def test_a_diverging_run_says_so(fit):
    with pytest.raises(PosecastError, match="lower --learning-rate"):
        fit(learning_rate=1e30, epochs=2)


def test_missing_clips_are_recorded_and_stated(cli, raw, tmp_path):
    files = made.ntu_files() | {"S001C001P004R001A001.skeleton": b"3\nbroken"}
    cli("prepare", "ntu", "--raw", made.write(raw, files), "--skip-damaged")
    said = "1 of 5 clips is missing (1 damaged)"
    assert said in cli("train", "ntu", "--out", tmp_path / "run", "--width", "8", "--steps", "1")
    assert said in Run.open(tmp_path / "run").missing
    assert cli("evaluate", "ntu", "--run", tmp_path / "run").count(said) == 2  # of the shards, and of the run
    assert cli("evaluate", "ntu", "--model", "zero-velocity", "--json")["missing"]["damaged"] == 1


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("room", [0, 2**30], ids=["mapped", "held"])
def test_batches_equal_the_windows(fit, ntu, room, device):
    windows = Windows(ntu, "ntu", with_features=True)
    batches = Batches(windows, torch.device(device), room).with_images(fit(iaa="p1", iaa_layers=1, steps=1))
    poses, images = batches.gather(torch.tensor([37, 0, 19]))
    for number, pose, image in zip([37, 0, 19], poses.cpu(), images.cpu(), strict=True):
        np.testing.assert_array_equal(pose, np.concatenate([windows[number]["observed"], windows[number]["future"]]))
        np.testing.assert_array_equal(image, windows[number]["features"])


@pytest.mark.cuda
@pytest.mark.parametrize("model", [{"iaa": "p1", "iaa_layers": 1}, {"fuse_images": True, "batch_size": 4}])
def test_a_cuda_run_resumes_and_scores_alike_on_the_cpu(fit, ntu, model):
    fit(**model, epochs=1, device="cuda")
    run = fit(**model, epochs=2, device="cuda")
    scores = [evaluate(ntu, "ntu", run, device=device) for device in ("cpu", "cuda")]
    assert scores[0]["mpjpe"] == pytest.approx(scores[1]["mpjpe"], abs=0.1)


@given(st.lists(st.integers(1, 5), min_size=2, max_size=9), st.integers(0, 99))
def test_shuffled_images_come_from_one_other_clip_each(lengths, seed):
    clips = np.repeat(np.arange(len(lengths)), lengths)
    pairs = set(zip(clips, clips[of_other_clips(clips, seed)], strict=True))
    assert all(own != donor for own, donor in pairs)
    assert sorted(donor for _, donor in pairs) == list(range(len(lengths)))


def test_tensorboard_gets_each_validation_once(fit):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    fit(epochs=1)
    time.sleep(1)  # TensorBoard orders its files by their names, which give the time in whole seconds
    run = fit(epochs=3)
    logged = events.EventAccumulator(str(run / "tensorboard")).Reload().Scalars("val_mpjpe")
    assert [row.step for row in logged] == [row["step"] for row in history(run)]
    assert [row.value for row in logged] == pytest.approx([row["val_mpjpe"] for row in history(run)])


def test_only_the_processes_on_a_node_share_its_memory(monkeypatch):
    monkeypatch.setattr("posecast.train.runtime.memory._kernel_bytes", lambda file, key: 1000)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert free_bytes(ProcessGroup(torch.device("cpu"), size=8)) == 500
