"""Real processes, killed and racing, and real damage. POSECAST_KILLS=100 runs the long form."""

import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import product

import numpy as np
import psutil
import pytest
import torch
from click.testing import CliRunner
from made import assert_same, ntu_files, stored, write, write_zip, written
from processes import KILLS, finish, start
from runs import weights

from posecast.cache import PosecastError, Windows
from posecast.cache.manifest import Manifest
from posecast.cli import main


@pytest.fixture
def command(cli, raw, tiny_backbone):
    clips = [f"S001C001P{performer:03d}R001A00{action}" for performer in range(1, 7) for action in (1, 2)]
    write_zip(raw / "all.zip", ntu_files(clips, videos=True))
    words = ["prepare", "ntu", "--raw", raw, *tiny_backbone]
    cli(*words)
    return words


def finished_shards(cache, name):
    manifest = Manifest.open(cache, "ntu", name)
    return {
        manifest.path(stage, shard) for stage, shards in manifest.finished(manifest.stages).items() for shard in shards
    }


def test_kills_in_every_stage_lose_nothing_and_show_nothing_wrong(cli, command, cache):
    expected, chance, hit = stored(cache), random.Random(0), Counter()
    whole = Windows(cache, "ntu", with_features=True).fingerprint
    while hit.total() < 0.7 * KILLS:
        name = f"killed-{hit.total()}"
        folder = cache / "ntu" / name
        cli(*command, "--name", name, "--part", "9/9")  # an empty part only stores sources and settings
        while True:
            before, identities = finished_shards(cache, name), written(folder)
            goal = len(before) + chance.randint(1, 8)
            process = start("prepare", "ntu", "--cache", cache, "--name", name)
            while process.poll() is None and len(list(folder.glob("*/*.h5"))) < goal:
                time.sleep(0.001)
            time.sleep(chance.random() / 200)
            process.kill()
            errors = process.communicate()[1]
            if process.returncode != -signal.SIGKILL:
                break
            hit[re.findall(r"([a-z]+) *: +\d+%", errors)[-1]] += 1
            assert finished_shards(cache, name) >= before
            assert written(folder).items() >= identities.items()
            found = stored(cache, name=name)
            assert_same(found, {key: expected[key] for key in found})
            with suppress(PosecastError):  # an unfinished stage is refused
                assert Windows(cache, "ntu", name=name, with_features=True).fingerprint == whole
            cli("status", "ntu", "--name", name, "--verify")
        assert process.returncode == 0, errors
        assert_same(stored(cache, name=name), expected)
        cli("clean", "ntu", "--name", name)
        assert not list(folder.rglob("*.tmp"))
    print("kills:", dict(hit))
    assert len(hit) >= (6 if KILLS >= 100 else 4)


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a file system of its own, and a way to set its size."""
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "none", folder], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield folder, lambda kb: subprocess.run(["mount", "-o", f"remount,size={kb}k", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_disk_that_really_fills_up_at_any_point(cli, command, cache, small_disk):
    (disk, resize), failures, done = small_disk, 0, {}
    training = ["train", "ntu", "--width", "8", "--blocks", "1", "--epochs", "3", "--device", "cpu"]
    sizes = iter(range(8, 100_000, 150))
    for words in (command, [*training, "--out", disk / "run"]):
        for kb in sizes:
            resize(kb)
            result = CliRunner().invoke(main, [*map(str, words), "--cache", str(disk)], catch_exceptions=False)
            assert written(disk).items() >= done.items()
            done = written(disk)
            if not result.exit_code:
                break
            assert "No space left" in result.output and "Finished work is kept" in result.output
            failures += 1
    assert failures > 10
    assert_same(stored(disk), stored(cache))
    cli(*training, "--out", cache / "run")
    torch.testing.assert_close(weights(disk / "run"), weights(cache / "run"), rtol=0, atol=0)


def test_a_flipped_bit_or_a_deleted_shard_in_any_stage_is_never_read_and_is_rebuilt(cli, command, cache):
    expected, chance = stored(cache), random.Random(0)
    item = Windows(cache, "ntu", with_features=True)[0]
    manifest = Manifest.open(cache, "ntu")
    for stage, harm in product(manifest.stages, ["delete", *["flip"] * (KILLS // 10)]):
        path = manifest.path(stage, "S001P001")
        content = bytearray(path.read_bytes())
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        path.unlink()
        if harm == "flip":
            path.write_bytes(content)
        with suppress(PosecastError):
            np.testing.assert_equal(Windows(cache, "ntu", with_features=True)[0], item)
        CliRunner().invoke(main, ["status", "ntu", "--verify", "--cache", str(cache)], catch_exceptions=False)
        cli("prepare", "ntu")
        assert_same(stored(cache), expected)


def test_two_jobs_racing_both_end_well(command, cache):
    for process in [start(*command, "--cache", cache, "--name", "raced") for _ in range(2)]:
        finish(process)
    assert_same(stored(cache, name="raced"), stored(cache))


def test_worker_processes_give_the_same_arrays_and_die_with_their_parent(cli, raw, cache):
    write(raw, ntu_files())
    cli("prepare", "ntu", "--raw", raw, "--jobs", "1")
    script = f"""
import sys
from posecast.pipeline import preparation
from posecast.pipeline import runner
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
