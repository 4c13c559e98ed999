"""Calling Slurm's commands. `sacct` is not used: clusters without accounting lack it.

A `cluster` is a name for Slurm's --clusters, or "" for the cluster that this machine belongs to.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from posecast.core.errors import PosecastError

DEFAULT_MAX_ARRAY_SIZE = 1001
# A user's defaults would filter the queue or redirect a command. The others describe the job that `submit` may run in.
HIDDEN_VARIABLES = ("SQUEUE_", "SCANCEL_", "SINFO_", "SLURM_CLUSTERS", "SLURM_CPU", "SLURM_MEM_", "SLURM_RESTART_COUNT")


class Cluster(NamedTuple):
    name: str = ""
    max_array_tasks: int = DEFAULT_MAX_ARRAY_SIZE - 1  # 0 if it allows no job arrays


def require(program: str) -> None:
    if not shutil.which(program):
        raise PosecastError(f"{program} is not here: submit on a Slurm login node, or print the scripts with --dry-run")


def call(program: str, cluster: str, *words: str, timeout_s: float | None = None) -> str:
    require(program)
    env = {name: value for name, value in os.environ.items() if not name.startswith(HIDDEN_VARIABLES)}
    command = [program, *([f"--clusters={cluster}"] if cluster else []), *words]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout_s, env=env)
    except subprocess.TimeoutExpired:
        raise PosecastError(f"{program} gave no answer in {timeout_s} s") from None
    if done.returncode:
        raise PosecastError(f"{program} failed:\n{done.stderr.strip()}")
    return done.stdout


def sbatch(script: Path, options: Sequence[str], log: str) -> tuple[str, str]:
    """Submit a script, and return the job's ID and its cluster. `log` is Slurm's pattern for the log file beside it.

    `options` repeat the script's own, since SBATCH_* variables outrank a script but not the command line.
    """
    if "\\" in str(script.parent):
        raise PosecastError(f"Slurm cannot name logs in {script.parent}, which holds a backslash: use another --cache")
    output = f"--output={str(script.parent).replace('%', '%%')}/{log}"
    job, _, cluster = call("sbatch", "", *options, "--parsable", output, str(script)).split()[-1].partition(";")
    return job, cluster


def describe(cluster: str) -> Cluster:
    config = call("scontrol", cluster, "show", "config")
    found = dict(re.findall(r"(ClusterName|MaxArraySize|max_array_tasks)\s*=\s*([^\s,]+)", config))
    highest_index = max(int(found.get("MaxArraySize", DEFAULT_MAX_ARRAY_SIZE)) - 1, 0)
    name = cluster or found.get("ClusterName", "")
    return Cluster(name, min(highest_index, int(found.get("max_array_tasks", highest_index))))


def cores_per_gpu(cluster: str, partition: str | None) -> int | None:
    """Return the fewest CPU cores for each GPU among the partition's nodes, or None if `sinfo` does not say."""
    try:
        nodes = call("sinfo", cluster, "-h", "-o", "%c %G", *([f"--partition={partition}"] if partition else []))
    except PosecastError:
        return None
    found = re.findall(r"^(\d+)\+? .*?gpu:(?:[^:(,\s]+:)?([1-9]\d*)", nodes, re.MULTILINE)
    return min((int(cores) // int(gpus) for cores, gpus in found), default=None)


def queued(cluster: str, names: Collection[str], timeout_s: float | None = None) -> dict[str, str]:
    """Return the state of each job with one of these names that has not ended, by an ID such as 7, or 7_2 in arrays."""
    words = ["-h", "--all", "--array", f"--name={','.join(names)}", "-o", "%F %K %T"]
    rows = re.findall(r"^(\d+) (\S+) (\S+)$", call("squeue", cluster, *words, timeout_s=timeout_s), re.MULTILINE)
    return {f"{job}_{task}" if task.isdigit() else job: state.lower() for job, task, state in rows}
