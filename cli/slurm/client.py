"""Slurm's own commands. `sacct` is not among them: clusters without accounting lack it."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

from posecast.core.errors import PosecastError

DEFAULT_MAX_ARRAY_SIZE = 1001
# A user's defaults would filter the queue. The others describe the job that `submit` itself may run in.
HIDDEN_VARIABLES = ("SQUEUE_", "SCANCEL_", "SLURM_CPU", "SLURM_MEM_", "SLURM_RESTART_COUNT")


def require(program: str) -> None:
    if not shutil.which(program):
        raise PosecastError(f"{program} is not here: submit on a login node, or look with --dry-run")


def call(*words: str, timeout_s: float | None = None) -> str:
    require(words[0])
    env = {name: value for name, value in os.environ.items() if not name.startswith(HIDDEN_VARIABLES)}
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=timeout_s, env=env)
    except subprocess.TimeoutExpired:
        raise PosecastError(f"{words[0]} gave no answer in {timeout_s} s") from None
    if done.returncode:
        raise PosecastError(f"{words[0]} failed:\n{done.stderr.strip()}")
    return done.stdout


def sbatch(script: Path, options: Sequence[str], log: str) -> str:
    """The job's ID. Its tasks write `log`, a pattern of Slurm's, beside the script.

    `options` repeat the script's own, since SBATCH_* variables outrank a script but not the command line.
    """
    if "\\" in str(script.parent):
        raise PosecastError(f"Slurm cannot name logs in {script.parent}, which holds a backslash: use another --cache")
    output = f"--output={str(script.parent).replace('%', '%%')}/{log}"
    return call("sbatch", *options, "--parsable", output, str(script)).split()[-1].partition(";")[0]


def most_tasks() -> int:
    """The highest array index, and the most tasks in an array, that this cluster allows."""
    config = call("scontrol", "show", "config")
    size, tasks = (re.search(rf"{key}\s*=\s*(\d+)", config) for key in ("MaxArraySize", "max_array_tasks"))
    highest = (int(size[1]) if size else DEFAULT_MAX_ARRAY_SIZE) - 1
    if highest < 1:
        raise PosecastError("this cluster allows no job arrays: run the commands with --part in jobs of your own")
    return min(highest, int(tasks[1])) if tasks else highest


def queued(names: Collection[str], timeout_s: float | None = None) -> dict[tuple[str, str], str]:
    """The state of each (job, task) with one of these names that has not ended."""
    if not names:
        return {}
    listing = call(
        "squeue", "-h", "--all", "--array", f"--name={','.join(names)}", "-o", "%F %K %T", timeout_s=timeout_s
    )
    rows = re.findall(r"^(\d+) (\d+) (\S+)$", listing, re.MULTILINE)
    return {(job, task): state.lower() for job, task, state in rows}
