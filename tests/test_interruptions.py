"""Real processes, killed and racing."""

import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from made import assert_same, ntu_files, stored, write, write_zip

POSECAST = str(Path(sys.executable).with_name("posecast"))


def start(*words):
    return subprocess.Popen([POSECAST, *map(str, words)], stderr=subprocess.PIPE, text=True)


def finish(process):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors


@pytest.fixture
def command(cli, raw, tiny_backbone):
    clips = [f"S001C001P{performer:03d}R001A00{action}" for performer in range(1, 7) for action in (1, 2)]
    write_zip(raw / "all.zip", ntu_files(clips, videos=True))
    words = ["prepare", "ntu", "--raw", raw, *tiny_backbone]
    cli(*words)
    return words


def test_kills_at_random_moments_end_in_the_same_arrays(cli, command, cache):
    cli("parse", "ntu", "--name", "killed", *command[2:4])
    cli("features", "ntu", "--name", "killed", *command[4:], status=1)  # only stores the settings
    folder, chance, kills = cache / "ntu/killed", random.Random(0), 0
    for shard in folder.rglob("*.h5"):
        shard.unlink()
    while True:
        goal = len(list(folder.rglob("*.h5"))) + chance.randint(1, 4)
        process = start("prepare", "ntu", "--cache", cache, "--name", "killed")
        while process.poll() is None and len(list(folder.rglob("*.h5"))) < goal:
            time.sleep(0.001)
        time.sleep(chance.random() / 200)
        process.kill()
        errors = process.communicate()[1]
        if process.returncode != -signal.SIGKILL:
            break
        kills += 1
        cli("status", "ntu", "--name", "killed", "--verify")
    assert process.returncode == 0, errors
    assert kills >= 3
    assert_same(stored(cache, name="killed"), stored(cache))
    cli("clean", "ntu", "--name", "killed")
    assert not list(folder.rglob("*.tmp"))


def test_two_jobs_racing_both_end_well(command, cache):
    for process in [start(*command, "--cache", cache, "--name", "raced") for _ in range(2)]:
        finish(process)
    assert_same(stored(cache, name="raced"), stored(cache))


def test_worker_processes_give_the_same_arrays_and_die_with_their_parent(cli, raw, cache):
    write(raw, ntu_files())
    cli("prepare", "ntu", "--raw", raw, "--jobs", "1")
    script = f"""
import sys
from posecast.pipeline import preparation, runner
runner.SMALL_BYTES = 0
preparation.prepare({str(cache)!r}, "ntu", [{str(raw)!r}], name="workers", jobs=2)
print(flush=True)
sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        workers = [child for child in psutil.Process(parent.pid).children() if "popen_loky" in str(child.cmdline())]
        parent.kill()
    assert len(workers) == 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(workers, timeout=10)[1])
    assert_same(stored(cache, name="workers"), stored(cache))


def test_sigterm_saves_a_run_that_goes_on(cli, raw, cache, tmp_path):
    cli("prepare", "ntu", "--raw", write(raw, ntu_files()))
    words = ["train", "ntu", "--cache", cache, "--out", tmp_path / "run", "--width", "8", "--blocks", "1"]
    process = start(*words, "--schedule", "decay", "--epochs", "100000")
    next(line for line in process.stderr if line.startswith("epoch"))
    process.terminate()
    assert "stopped at step" in process.communicate(timeout=300)[1]
    assert process.returncode == 1
    assert "resuming at step" in cli(*words, "--minutes", "0.001")
