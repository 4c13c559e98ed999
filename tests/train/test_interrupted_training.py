"""Real training processes: killed, signalled and under torchrun."""

import json
import random
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import pytest
import torch
from made import ntu_files, write
from processes import KILLS, POSECAST, start
from runs import history, weights

from posecast.train.run import Run


def test_a_killed_trainer_ends_with_the_same_weights(cli, raw, cache, tmp_path):
    """Its epochs are so short that most kills fall while it writes."""
    cli("prepare", "ntu", "--raw", write(raw, ntu_files()))
    words = ["train", "ntu", "--cache", cache, "--width", "32", "--blocks", "1", "--batch-size", "8"]
    words += ["--schedule", "decay", "--keep-epochs", "2", "--device", "cpu"]
    chance, step, kills = random.Random(0), 0, round(0.3 * KILLS)
    for _ in range(kills):
        process = start(*words, "--out", tmp_path / "killed", "--epochs", "100000")
        list(islice((line for line in process.stderr if line.startswith("epoch")), 3))
        time.sleep(chance.random() / 20)
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        run = Run.open(tmp_path / "killed")
        assert step < (step := run.progress().step)
        run.load_model()
    epochs = run.progress().epoch + 2
    for name in ("killed", "unbroken"):
        cli(*words, "--out", tmp_path / name, "--epochs", epochs)
    for name in ("checkpoint", "best", f"epoch-{epochs - 1:05d}"):
        torch.testing.assert_close(*(weights(tmp_path / run, name) for run in ("killed", "unbroken")), rtol=0, atol=0)
    assert history(tmp_path / "killed") == history(tmp_path / "unbroken")
    assert not list(tmp_path.rglob("*.tmp"))
    print("kills:", kills)


def test_sigterm_saves_a_run_that_goes_on(cli, raw, cache, tmp_path):
    cli("prepare", "ntu", "--raw", write(raw, ntu_files()))
    words = ["train", "ntu", "--cache", cache, "--out", tmp_path / "run", "--width", "8", "--blocks", "1"]
    process = start(*words, "--schedule", "decay", "--epochs", "100000")
    next(line for line in process.stderr if line.startswith("epoch"))
    assert "another job is training" in cli(*words, status=1)
    process.terminate()
    process.terminate()  # Slurm and the batch script each send one
    assert "stopped at step" in process.communicate(timeout=300)[1]
    assert process.returncode == 1
    assert "resuming at step" in cli(*words, "--minutes", "0.001")


def test_two_processes_train_resume_and_count_each_window_once(cli, raw, cache, tmp_path):
    cli("prepare", "ntu", "--raw", write(raw, ntu_files(frames=60)))  # 19 windows a clip: an odd number

    def torchrun(*words):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        words = [
            *launcher,
            "--nproc-per-node=2",
            "--no-python",
            "--",
            POSECAST,
            *words,
            "--cache",
            cache,
            "--device",
            "cpu",
        ]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done

    exact = ["--precision", "float32"]  # in bfloat16, batches of another size may round another way
    flags = ["--width", "16", "--blocks", "1", "--batch-size", "11", "--epochs", "2", "--schedule", "decay", *exact]
    torchrun("train", "ntu", "--out", tmp_path / "whole", *flags)
    torchrun("train", "ntu", "--out", tmp_path / "pieces", *flags, "--steps", "5")
    assert (
        torchrun("train", "ntu", "--out", tmp_path / "pieces", "--steps", "99", *exact).stderr.count("resuming at") == 1
    )
    torch.testing.assert_close(weights(tmp_path / "pieces"), weights(tmp_path / "whole"), rtol=0, atol=0)
    assert [(row["step"], row["val_windows"]) for row in history(tmp_path / "whole")] == [(4, 19), (8, 19)]

    scoring = ["evaluate", "ntu", "--run", tmp_path / "whole", "--split", "val", *exact, "--json"]
    together, alone = json.loads(torchrun(*scoring).stdout), cli(*scoring)
    assert together["windows"] == 19
    assert together["at_ms"] == pytest.approx(alone["at_ms"], abs=1e-3)
    assert min(row["val_mpjpe"] for row in history(tmp_path / "whole")) == pytest.approx(alone["mpjpe"], abs=1e-3)


def test_two_processes_take_the_steps_of_one_where_there_is_no_batch_norm(tmp_path):
    script = """
import torch
from runs import build
from posecast.train.settings import TrainSettings
from posecast.train.step import Step
from posecast.train.runtime.distributed import ALONE
from posecast.train.runtime.distributed import join_team

with join_team("cpu") as (both, device):
    gradients = []
    for team in (both, ALONE):
        model = build("simlpe", blocks=1).eval()
        poses = torch.randn(5, 42, 22, 3) * 100
        own = team.share(poses)
        Step(model, TrainSettings(), device, team)((own, None), 1e-3, len(own) * team.size / 5)
        gradients.append(model.exit.weight.grad)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-7)
"""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    words = [*launcher, "--nproc-per-node=2", "--no-python", sys.executable, "-c", script]
    subprocess.run(words, cwd=Path(__file__).parents[1] / "support", check=True, timeout=300)
