"""Clusters that the one-node Slurm cannot imitate, with small scripts in place of Slurm's programs."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import made
import pytest
from made import write

# A job is listed only on the cluster that it was sent to, until the file `queue` is emptied.
PROGRAMS = {
    "sbatch": """
        id=$(($(wc -l < sent) + 1)); echo "$*" >> sent
        cluster=$(grep -o -e '--clusters=[a-z]*' <<< "$*" | tail -1 | cut -d= -f2)
        [[ "$*" == *--array=* ]] && tasks="1 2 3 4" || tasks=N/A
        for task in $tasks; do echo "$id $task PENDING ${cluster:-home}" >> queue; done
        echo "$id${cluster:+;$cluster}"
    """,
    "squeue": """
        [[ $1 == --clusters=* ]] && cluster=${1#*=} && echo "CLUSTER: $cluster"
        grep " ${cluster:-home}$" queue | cut -d' ' -f1-3
    """,
    "scontrol": 'echo "ClusterName = home"; echo "MaxArraySize = ${ARRAY_SIZE:-1001}"',
    "sinfo": "echo '128 (null)'; echo '48+ gpu:a100:4(S:0-1)'; echo '24 gpu:4,shard:16'",
}


@pytest.fixture
def submit(cli, raw, tmp_path, monkeypatch):
    for name, script in PROGRAMS.items():
        write(tmp_path, {f"bin/{name}": f"#!/bin/bash\n{script}".encode(), "sent": b"", "queue": b""})
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    write(raw, made.ntu_files())

    def run(site, *words):
        write(tmp_path, {"slurm.toml": site.encode()})
        return cli("submit", "train", "ntu", "--raw", raw, "--out", "run", *words, "--json")["jobs"]

    return run


def states(cli):
    return [task["state"] for task in cli("status", "ntu", "--json")["jobs"]]


@pytest.mark.parametrize("option", ["--clusters=gpu", "-M gpu", "--cluster gpu,other"])
def test_jobs_on_another_cluster_are_followed_and_sent_once(cli, submit, option):
    site = f'options = ["{option}"]'
    skeletons, train = submit(site)
    assert f"afterany:{skeletons['job']}" in train["script"] and "--clusters=gpu\n" in train["script"]
    assert states(cli) == ["pending"] * 5
    assert submit(site) == []


def test_the_environment_may_name_the_cluster(cli, submit, monkeypatch):
    monkeypatch.setenv("SBATCH_CLUSTERS", "gpu")
    submit("")
    monkeypatch.delenv("SBATCH_CLUSTERS")
    assert states(cli) == ["pending"] * 5


def test_a_job_never_waits_for_an_id_of_another_cluster(cli, submit):
    site = '[train]\noptions = ["--clusters=gpu"]'
    assert [job["kind"] for job in submit(site)] == ["skeletons"]
    assert submit(site) == []
    cli("prepare", "ntu")
    Path("queue").write_text("")
    (train,) = submit(site)
    assert "afterany" not in train["script"]


def test_the_local_cluster_is_recognised_by_its_name(submit):
    assert [job["kind"] for job in submit('[train]\noptions = ["--clusters=home"]')] == ["skeletons", "train"]


@pytest.mark.parametrize("size", ["0", "1"])
def test_without_arrays_each_part_is_a_job(cli, submit, monkeypatch, size):
    monkeypatch.setenv("ARRAY_SIZE", size)
    assert not any(re.search("--array|SLURM_ARRAY", job["script"]) for job in submit("tasks = 2", "--dry-run"))
    first, second, train = submit("tasks = 2")
    assert '--part "1/2"' in first["script"] and '--part "2/2"' in second["script"]
    assert "--dependency=afterany:1:2\n" in train["script"]
    assert "--array" not in Path("sent").read_text()
    assert states(cli) == ["pending"] * 3
    assert submit("tasks = 2") == []


@pytest.mark.parametrize(("python", "state"), [(sys.executable, "stopped"), ("false", "failed")])
def test_a_job_that_minutes_stopped_has_not_failed(cli, submit, raw, cache, python, state):
    cli("prepare", "ntu", "--raw", raw)
    words = [f'python = "{python}"', "--minutes", "1e-9", "--width", "8", "--blocks", "1", "--batch-size", "2"]
    (job,) = submit(*words)
    with (cache / "ntu/default/slurm/train-1_1.log").open("w") as log:
        subprocess.run(["bash", "-c", job["script"]], stdout=log, stderr=log)
    Path("queue").write_text("")
    assert states(cli) == [state]
    assert len(submit(*words)) == 1


def test_submit_says_what_the_run_will_lack(cli, submit, raw):
    cli("prepare", "ntu", "--raw", write(raw, {f"{made.TRAIN}.skeleton": b"cut"}), status=1)
    assert "1 of 4 clips is missing (1 damaged)" in cli("submit", "train", "ntu", "--out", "run")


def test_submit_names_the_downloads_that_are_not_there(cli, submit, raw):
    said = cli("submit", "train", "ntu", "--raw", raw, "--iaa", "p1", "--out", "run", "--dry-run")
    assert "S002" in said and "4 of 4 clips have no video" in said


@pytest.mark.parametrize(
    ("site", "cores"), [("", ["6"]), ("gpus = 2", ["12"]), ("cpus = 3", ["3"]), ('options = ["--cpus-per-gpu=2"]', [])]
)
def test_a_gpu_job_asks_for_its_share_of_the_cores(submit, site, cores):
    assert re.findall(r"SBATCH --cpus-per-task=(\d+)", submit(site)[-1]["script"]) == cores


def test_a_sweep_that_would_fill_the_disk_is_not_submitted(cli, submit, raw, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**6))
    Path("grid.toml").write_text('[sweep]\ndataset = "ntu"\n[grid]\nseed = [0, 1]')
    assert "--discard-weights" in cli("submit", "sweep", "grid.toml", "--raw", raw, status=1)
    assert not Path("sent").read_text()
    assert "sweep: submitted 2" in cli("submit", "sweep", "grid.toml", "--discard-weights")
