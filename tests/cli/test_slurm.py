"""Parts, batch scripts, and a real Slurm."""

import os
import subprocess
from pathlib import Path

import cluster
import made
import pytest
import torch
from cluster import slurm, wait_until
from hypothesis import given
from hypothesis import strategies as st
from made import assert_same, rewritten, stored, write, write_zip, written
from runs import history, weights

from posecast.core.parts import take_part
from posecast.train.run import Run

CLIPS = [f"S001C001P{performer:03d}R001A00{action}" for performer in range(1, 7) for action in (1, 2)]
SMALL = ["--width", "8", "--blocks", "1", "--batch-size", "8"]
AWKWARD = 'it\'s "a" $(touch hacked) `b` 100%A; #'


@pytest.fixture
def downloads(raw):
    return write_zip(raw / "all.zip", made.ntu_files(CLIPS, videos=True))


@pytest.fixture(scope="module")
def real_slurm():
    if reason := cluster.why_not():
        assert not os.environ.get("POSECAST_NEEDS_SLURM"), reason
        pytest.skip(reason)
    with pytest.MonkeyPatch.context() as patch, cluster.running_cluster(patch.setenv):
        yield


@pytest.fixture
def no_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def drain():
    wait_until(lambda: not slurm("squeue", "-h"))


def sent(result):
    return {job["kind"]: job["tasks"] for job in result["jobs"]}


@given(st.integers(0, 40), st.integers(1, 50), st.integers(0, 1))
def test_parts_cover_everything_once_counted_from_0_or_1(items, count, first):
    parts = [take_part(range(items), f"{number}/{count}") for number in range(first, first + count)]
    assert sorted(item for part in parts for item in part) == list(range(items))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


@pytest.mark.parametrize("part", ["3/2", "0/0", "1", "-1/2", "a/b"])
def test_a_wrong_part_is_refused_before_anything_is_stored(cli, downloads, cache, part):
    assert "--part must be like" in cli("parse", "ntu", "--raw", downloads, "--part", part, status=2)
    assert not cache.exists()


def test_any_parts_give_the_same_arrays(cli, downloads, cache, encoder):
    cli("prepare", "ntu", "--raw", downloads, "--name", "whole")
    cli("prepare", "ntu", "--raw", downloads, "--part", "2/4")
    assert {shard for _, shard in rewritten(cache / "ntu/default", {})} == {"S001P002", "S001P006"}
    assert "unfinished" in cli("select", "ntu", "--part", "1/4", status=1)
    for count, stage in zip(
        [1, 2, 3, 9, 5, 2], ["parse", "select", "filter", "joints", "crop", "features"], strict=True
    ):
        for number in range(count):
            cli(stage, "ntu", "--part", f"{number}/{count}")
    assert_same(stored(cache), stored(cache, name="whole"))
    assert encoder.images == 2 * 9 * len(CLIPS)


def test_a_dry_run_prints_chained_scripts_and_stores_nothing(cli, downloads, cache, tmp_path, no_slurm):
    site = b'account = "lab"\nsetup = ["module load cuda"]\ntasks = 4\n[cpu]\npartition = "short"\nrunning = 2\n'
    write(tmp_path, {"slurm.toml": site + b'[gpu]\ngpu_type = "a100"\n[train]\ngpus = 4\nnodes = 2\ntime = "9:00:00"'})
    words = ["submit", "train", "ntu", "--raw", downloads, "--out", "run", "--iaa", "p1", "--dry-run"]
    skeletons, images, train = (job["script"] for job in cli(*words, "--json")["jobs"])
    assert all(script in cli(*words) for script in (skeletons, images, train))
    assert all("--account=lab" in script and "\nmodule load cuda\n" in script for script in (skeletons, images, train))
    assert "--partition=short" in skeletons and "--array=1-4%2\n" in skeletons and "--gres" not in skeletons
    assert "--gres=gpu:a100:1" in images and "--dependency=afterany:SKELETONS_JOB\n" in images
    assert "--gres=gpu:a100:4" in train and "--nnodes=2 --nproc-per-node=4" in train and "IMAGES_JOB" in train
    assert [line.split()[1] for line in images.splitlines() if line.startswith("posecast ")] == ["features"]
    assert sent(cli(*words[:-3], "--dry-run", "--json")) == {"skeletons": [1, 2, 3, 4], "train": [1]}
    assert "sbatch is not here" in cli(*words[:-1], status=1)
    assert not cache.exists()


def test_names_and_paths_reach_the_command_as_they_are(cli, downloads, tmp_path, no_slurm):
    write(tmp_path, {"slurm.toml": b"""python = '''printf "%s\\0"'''"""})
    out = tmp_path / f"{AWKWARD}\n#SBATCH --x"
    words = ["submit", "train", "ntu", "--raw", downloads, "--cache", AWKWARD, "--name", "a b", "--out", out]
    script = cli(*words, "--dry-run", "--json")["jobs"][-1]["script"]
    said = subprocess.check_output(["/bin/bash", "-c", script], text=True).split("\0")
    assert said[3:8] == ["train", "ntu", f"--cache={tmp_path / AWKWARD}", "--name=a b", f"--out={out}"]
    assert not (tmp_path / "hacked").exists()


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (b'partiton = "a"', "partiton is not one of"),
        (b"[gpu]\ntime = 60", "time must be text"),
        (b'account = "a\\n#SBATCH -x"', "must be one line"),
        (b"[gpus]\ncpus = 2", "gpus must be a whole number"),
        (b"tasks = 0", "tasks must be at least 1"),
        (b"""options = ['--comment="a']""", "options: no closing quotation"),
    ],
)
def test_a_wrong_site_file_names_its_key(cli, raw, tmp_path, no_slurm, site, message):
    write(tmp_path, {"slurm.toml": site})
    assert message in cli("submit", "prepare", "ntu", "--raw", raw, "--dry-run", status=2)


def test_from_downloads_to_a_run_with_one_task_cancelled(real_slurm, cli, downloads, tmp_path, tiny_backbone):
    cache = tmp_path / AWKWARD
    cli("prepare", "ntu", "--raw", downloads, "--cache", cache, "--name", "local", *tiny_backbone)
    gate = tmp_path / "go"
    site = f'cpus = 1\ngpus = 0\nsetup = "until [ -e {gate} ]; do sleep 0.1; done"'
    where = ["--cache", cache, "--site", write(tmp_path, {"site.toml": site.encode()}) / "site.toml", "--json"]
    first = cli("submit", "prepare", "ntu", "--raw", downloads, *tiny_backbone, *where)
    assert sent(first) == {"skeletons": [1, 2, 3], "images": [1, 2, 3]}  # the cluster's limit, not the site's 16
    training = ["submit", "train", "ntu", "--out", cache / "run", *SMALL, "--epochs", "2", "--iaa", "p1", *where]
    assert sent(cli(*training)) == {"train": [1]}
    assert sent(cli(*training)) == {}

    victim = f"{first['jobs'][0]['job']}_2"
    wait_until(lambda: slurm("squeue", "-h", "-j", victim, "-o", "%T") == "RUNNING")
    slurm("scancel", victim)
    wait_until(lambda: not slurm("squeue", "-h", "-j", victim))
    gate.touch()
    drain()
    tasks = cli("status", "ntu", "--cache", cache, "--json")["jobs"]
    failed = {(task["kind"], task["task"]): Path(task["log"]) for task in tasks if task["state"] == "failed"}
    assert list(failed) == [("skeletons", 2), ("images", 2), ("train", 1)]
    assert "CANCELLED" in failed["skeletons", 2].read_text()
    assert "unfinished" in failed["train", 1].read_text()
    assert str(failed["images", 2]) in cli("status", "ntu", "--cache", cache)

    before = written(cache)
    assert sent(cli(*training)) == {"skeletons": [2], "images": [2], "train": [1]}
    drain()
    assert {shard for _, shard in rewritten(cache, before)} == {"S001P002", "S001P005"}
    assert_same(stored(cache), stored(cache, name="local"))
    assert len(history(cache / "run")) == 2
    assert {task["state"] for task in cli("status", "ntu", "--cache", cache, "--json")["jobs"]} == {"done"}
    assert sent(cli(*training)) == {}


def test_sbatchs_own_error_is_passed_on(real_slurm, cli, downloads, tmp_path):
    site = write(tmp_path, {"site.toml": b'partition = "nowhere"'}) / "site.toml"
    assert "invalid partition" in cli("submit", "parse", "ntu", "--raw", downloads, "--site", site, status=1).lower()


def test_the_users_slurm_variables_outrank_nothing(real_slurm, cli, raw, tmp_path, monkeypatch):
    site = write(tmp_path, {"site.toml": b'partition = "main"\noptions = ["--hold", "-J mine"]'}) / "site.toml"
    words = ["submit", "parse", "ntu", "--raw", write(raw, made.ntu_files()), "--site", site, "--json"]
    with monkeypatch.context() as patch:
        patch.setenv("SBATCH_PARTITION", "nowhere")
        patch.setenv("SQUEUE_STATES", "running")
        (job,) = cli(*words)["jobs"]
        again = sent(cli(*words))
    slurm("scancel", job["job"])
    assert again == {}


def test_damaged_input_is_sent_once_for_each_download(real_slurm, cli, raw, tmp_path):
    files = made.ntu_files() | {f"{made.TRAIN}.skeleton": b"cut"}
    cli("parse", "ntu", "--raw", write_zip(raw / "all.zip", files), status=1)
    site = write(tmp_path, {"site.toml": b'options = ["--hold"]'}) / "site.toml"
    words = ["submit", "parse", "ntu", "--site", site, "--json"]
    slurm("scancel", cli(*words)["jobs"][0]["job"])
    assert sent(cli(*words)) == {}
    write_zip(raw / "all.zip", files)
    cli("select", "ntu", "--raw", raw, "--skip-damaged")  # another command scans the new download first
    assert sent(cli(*words, "--dry-run")) == {"skeletons": [1]}


@pytest.mark.parametrize("finishes", [False, True])
def test_a_stage_is_requeued_only_if_it_finished_a_shard(cli, raw, cache, tmp_path, finishes):
    cli("parse", "ntu", "--raw", write(raw, made.ntu_files()))
    for shard in cache.rglob("*.h5"):
        os.utime(shard, (0, 0))
    work = f"touch {shard}" if finishes else ":"
    stand_ins = f"squeue() {{ echo RUNNING; }}; scontrol() {{ echo $1; }}; work() {{ {work}; kill $$; exec sleep 2; }}"
    site = write(tmp_path, {"site.toml": f'setup = "{stand_ins}"\npython = "work"'.encode()}) / "site.toml"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))  # no Slurm
        (job,) = cli("submit", "select", "ntu", "--site", site, "--dry-run", "--json")["jobs"]
    done = subprocess.run(["bash", "-c", job["script"]], capture_output=True, text=True)
    assert (done.stdout == "requeue\n", "no shard was finished" in done.stderr) == (finishes, not finishes)


def test_a_waiting_task_keeps_its_place_when_one_before_it_is_sent_again(real_slurm, cli, downloads, tmp_path):
    site = write(tmp_path, {"site.toml": b'tasks = 2\noptions = ["--hold"]'}) / "site.toml"
    words = ["submit", "train", "ntu", "--raw", downloads, "--out", tmp_path / "run", "--site", site, "--json"]
    skeletons, train = (job["job"] for job in cli(*words)["jobs"])
    slurm("scancel", f"{skeletons}_1")
    (again,) = cli(*words)["jobs"]
    assert (again["kind"], again["tasks"]) == ("skeletons", [1])
    assert f"afterany:{again['job']}" in slurm("squeue", "-h", "-j", train, "-o", "%E")
    assert sent(cli("submit", "select", *words[2:5], *words[7:])) == {}  # the queued jobs do that too
    (crop,) = cli("submit", "crop", *words[2:5], *words[7:])["jobs"]
    assert f"afterany:{skeletons}:{again['job']}" in crop["script"]
    slurm("scancel", train, skeletons, again["job"], crop["job"])


@pytest.mark.parametrize("gpus", [0, 2], ids=["alone", "torchrun"])
def test_a_signalled_trainer_saves_and_is_requeued(real_slurm, cli, raw, tmp_path, cache, gpus):
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files(frames=400)), "--max-reach-mm", "0")
    site = write(tmp_path, {"site.toml": f"gpus = {gpus}\ncpus = {gpus or 1}".encode()}) / "site.toml"
    flags = [*SMALL, "--epochs", "6", "--device", "cpu"]
    (submitted,) = cli("submit", "train", "ntu", "--out", tmp_path / "run", *flags, "--site", site, "--json")["jobs"]
    job = submitted["job"]
    log = cache / f"ntu/default/slurm/train-{job}_1.log"
    wait_until(lambda: log.exists() and "epoch 1:" in log.read_text())
    slurm("scancel", "--batch", "--signal=TERM", job)  # what --signal sends before the time limit
    drain()
    said = log.read_text()
    assert "stopped at step" in said and "resuming at step" in said and "finished: epoch 6" in said
    assert ("--nproc-per-node=2" in submitted["script"]) == bool(gpus) and said.count("finished:") == 1
    if not gpus:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        cli("train", "ntu", "--out", tmp_path / "unbroken", *flags)
        torch.set_num_threads(threads)
        torch.testing.assert_close(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), rtol=0, atol=0)


def test_a_sweep_as_an_array_ends_in_its_table(real_slurm, cli, raw, tmp_path):
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files()))
    files = {
        "grid.toml": b'[sweep]\ndataset = "ntu"\n[grid]\nseed = [0, 1, 2]',
        "site.toml": b"tasks = 2\ncpus = 1\ngpus = 0",
    }
    words = ["sweep", write(tmp_path, files) / "grid.toml", "--out", tmp_path / "runs", *SMALL, "--steps", "2"]
    submit = ["submit", *words, "--site", tmp_path / "site.toml", "--json"]
    assert sent(cli(*submit)) == {"sweep": [1, 2]}
    drain()
    assert "3 of 3 runs are scored" in (tmp_path / "runs/table.txt").read_text()
    assert sent(cli(*submit)) == {}
    (tmp_path / "runs/seed=1/result.json").unlink()
    assert sent(cli(*submit, "--dry-run")) == {"sweep": [2]}
    assert cli(*words, "--table", "--json")["table"][0]["seeds"] == 2


OWN_MODEL = b"""
import torch

class Net(torch.nn.Module):
    def __init__(self, joints, observed, future, hidden=4, label=""):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(observed, hidden), torch.nn.Linear(hidden, future))

    def forward(self, poses):
        return self.layers(poses.transpose(1, 3)).transpose(1, 3)
"""


def test_a_users_model_trains_from_other_weights_and_a_useless_gpu_fails(real_slurm, cli, raw, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"my model.py": OWN_MODEL, "slurm.toml": b"cpus = 1\ngpus = 0", "gpu.toml": b""}))
    cli("prepare", "ntu", "--raw", write(raw, made.ntu_files()))
    own = ["--model", "my model.py:Net", "--option", "hidden=3", "--option", 'label="1"', "--steps", "2"]
    cli("train", "ntu", "--out", "first", *own)
    cli("submit", "train", "ntu", "--out", "second", "--init", "first", *own)
    if not torch.cuda.is_available():  # the cluster's GPUs are stand-ins
        cli("submit", "train", "ntu", "--out", "third", *own, "--site", "gpu.toml")
    drain()
    first, second = Run.open("first"), Run.open("second")
    assert second.is_finished and second.options == first.options == {"hidden": 3, "label": "1"}
    assert second.config.init_weights == first.weights_id
    for task in cli("status", "ntu", "--json")["jobs"][1:]:
        assert task["state"] == "failed" and "whl/cu126" in Path(task["log"]).read_text()
