"""Slurm's own commands. `sacct` is not among them: clusters without accounting lack it."""

import re
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from ...cache import PosecastError

DEFAULT_MAX_ARRAY_SIZE = 1001


def is_installed() -> bool:
    return bool(shutil.which("sbatch"))


def call(*words: str, timeout_s: float | None = None) -> str:
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=timeout_s)
    except FileNotFoundError:
        raise PosecastError(f"{words[0]} is not here: submit on a login node, or look with --dry-run") from None
    except subprocess.TimeoutExpired:
        raise PosecastError(f"{words[0]} gave no answer in {timeout_s} s") from None
    if done.returncode:
        raise PosecastError(f"{words[0]} failed:\n{done.stderr.strip()}")
    return done.stdout


def sbatch(script: Path, log: str) -> str:
    """The job's ID. Its tasks write `log`, a pattern of Slurm's, beside the script."""
    if "\\" in str(script.parent):
        raise PosecastError(f"Slurm cannot name logs in {script.parent}, which holds a backslash: use another --cache")
    output = f"--output={str(script.parent).replace('%', '%%')}/{log}"
    return call("sbatch", "--parsable", output, str(script)).split()[-1].partition(";")[0]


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
    return {(job, task): state.lower() for job, task, state in map(str.split, listing.splitlines())}
