"""Real training processes: killed, signalled and under torchrun."""

import json
import random
import signal
import subprocess
import sys
import time
from itertools import islice

import pytest
import torch
from processes import KILLS, POSECAST, start
from runs import history, weights

from posecast.train import Run, evaluate, train
from posecast.train.network import load_network

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
ENDLESS = ["--width", "8", "--blocks", "1", "--batch-size", "8", "--schedule", "decay", "--device", "cpu"]


def epochs_logged(process):
    return (line for line in process.stderr if line.startswith("epoch") and "loss" in line)


def test_a_killed_trainer_ends_with_the_same_weights(cli, ntu, tmp_path):
    """Its epochs are so short that most kills fall while it writes."""
    words = ["train", "ntu", "--cache", ntu, *ENDLESS, "--keep-epochs", "2"]
    chance, step, kills = random.Random(0), 0, round(0.2 * KILLS)
    for _ in range(kills):
        process = start(*words, "--out", tmp_path / "killed", "--epochs", "100000")
        list(islice(epochs_logged(process), 3))
        time.sleep(chance.random() / 20)
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        run = Run.open(tmp_path / "killed")
        assert step < (step := run.progress().step)
        load_network(run)
    epochs = run.progress().epoch + 2
    for name in ("killed", "unbroken"):
        cli(*words, "--out", tmp_path / name, "--epochs", epochs)
    for name in ("checkpoint", "best", f"epoch-{epochs - 1:05d}"):
        torch.testing.assert_close(*(weights(tmp_path / run, name) for run in ("killed", "unbroken")), rtol=0, atol=0)
    assert history(tmp_path / "killed") == history(tmp_path / "unbroken")
    assert not list(tmp_path.rglob("*.tmp"))
    print("kills:", kills)


def test_sigterm_saves_a_run_that_goes_on(cli, ntu, tmp_path):
    words = ["train", "ntu", "--cache", ntu, "--out", tmp_path / "run", *ENDLESS]
    process = start(*words, "--epochs", "100000")
    next(epochs_logged(process))
    assert "another job is training" in cli(*words, status=1)
    process.terminate()
    process.terminate()  # Slurm and the batch script each send one
    assert "stopped at step" in process.communicate(timeout=300)[1]
    assert process.returncode == 1
    assert "resuming at step" in cli(*words, "--minutes", "0.001")


def test_workers_save_and_stop_when_sigusr1_kills_torchrun(ntu, tmp_path):
    words = [
        "train",
        "ntu",
        "--cache",
        ntu,
        "--out",
        tmp_path / "run",
        *ENDLESS,
        "--epochs",
        "100000",
        "--minutes",
        "2",
    ]
    words = [*TORCHRUN, "--no-python", "--", POSECAST, *map(str, words)]
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
    next(epochs_logged(process))
    process.send_signal(signal.SIGUSR1)
    said = process.communicate(timeout=300)[1]  # until the workers have ended too
    assert f"stopped at step {Run.open(tmp_path / 'run').progress().step};" in said and "Aborted" in said


TWO_PROCESSES = """
import atexit, json, os, pathlib, sys

def report_threads():  # registered first, so it runs last
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    pathlib.Path(f"threads-{os.environ['RANK']}").write_text("".join(name for name in names if "gloo" in name))

atexit.register(report_threads)
from posecast.train import evaluate, train

cache, small = sys.argv[1], json.loads(sys.argv[2])
train(cache, "ntu", "whole", **small)
train(cache, "ntu", "pieces", **small, steps=5)
train(cache, "ntu", "pieces", **small, steps=0)
train(cache, "ntu", "exact", **small | {"dropout": 0, "augment": "none"})
scores = evaluate(cache, "ntu", "whole", split="val", device="cpu")
pathlib.Path(f"scores-{os.environ['RANK']}").write_text(json.dumps(scores))
"""


def test_two_processes_train_resume_and_count_each_window_once(ntu, tmp_path):
    """A clip has 19 windows and a batch 11, so the two never get equal shares."""
    small = {"width": 16, "blocks": 1, "batch_size": 11, "epochs": 2, "schedule": "decay", "device": "cpu"}
    small["precision"] = "float32"  # in bfloat16 a sum depends on how the batch is shared
    (tmp_path / "script.py").write_text(TWO_PROCESSES)
    words = [*TORCHRUN, "script.py", str(ntu), json.dumps(small)]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    # One of the group's threads that outlives Python can abort the process after training has finished.
    assert [(tmp_path / f"threads-{rank}").read_text() for rank in range(2)] == ["", ""]

    torch.testing.assert_close(weights(tmp_path / "pieces"), weights(tmp_path / "whole"), rtol=0, atol=0)
    assert [(row["step"], row["val_windows"]) for row in history(tmp_path / "whole")] == [(4, 19), (8, 19)]
    together, alone = (
        json.loads((tmp_path / "scores-1").read_text()),
        evaluate(ntu, "ntu", tmp_path / "whole", split="val"),
    )
    assert together["windows"] == 19 and together["at_ms"] == pytest.approx(alone["at_ms"], abs=1e-3)
    assert min(row["val_mpjpe"] for row in history(tmp_path / "whole")) == pytest.approx(alone["mpjpe"], abs=1e-3)

    one = train(ntu, "ntu", tmp_path / "one", **small, dropout=0, augment="none")  # with nothing random, the same steps
    for ours, theirs in zip(history(tmp_path / "exact"), history(one), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)
