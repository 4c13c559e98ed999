"""The text of a batch script."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .site import Resources

LOG = "{kind}-{job}_{task}.log"
CLEAN_END = "posecast: this task has ended without an error"

# The signal reaches only the batch shell. A cancelled job gets it too, but is then no longer RUNNING.
RUN = """\
task="{task}"

# At the time limit or on pre-emption: let posecast save, then go back into the queue.
stop() {{
    trap '' TERM
    {forward}
    wait{unless_stuck}
    if [ "${{SLURM_RESTART_COUNT:-0}}" -lt {requeues} ] && [ "$(squeue -h -j "$task" -o %T)" = RUNNING ]; then
        scontrol requeue "$task"
    fi
    exit 1
}}
trap stop TERM

posecast() {{
    {launcher}{python} -P -m posecast.cli "$@" &
    wait $! && return
    status=$?
    # Pre-emption with a grace time signals what srun started, and not this shell.
    [[ "$(squeue -h -j "$task" -O PreemptTime)" =~ [0-9] ]] && stop
    exit $status
}}
"""
# A stage saves only whole shards, so with too short a time limit every start would be the same.
UNLESS_STUCK = """
    if [ -z "$(find {folder}/ -name '*.h5' -newermt "$((SECONDS + 1)) seconds ago" -print -quit)" ]; then
        echo "not requeued, since no shard was finished: submit again, if need be with more time or cpus" >&2
        exit 1
    fi"""
TORCHRUN = """\
srun --export=ALL --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" {python} -P -m torch.distributed.run \\
        --nnodes={nodes} --nproc-per-node={processes} --rdzv-backend=c10d --rdzv-id="$task" \\
        --rdzv-endpoint="{host}:$((20000 + SLURM_JOB_ID % 10000))" --no-python -- \\
        """


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Shards or runs that the same commands make, shared out among some tasks."""

    kind: str  # "skeletons", "images", "train" or "sweep"
    resources: Resources
    commands: Sequence[Sequence[str]]  # of posecast, run in turn
    items: Sequence[str]  # all of its shards or run folders, in the order in which --part assigns them
    missing: frozenset[str]  # the items that are still to do
    keys: Sequence[str]  # identify the work: a queued job with all of these keys is already doing it
    stages: Sequence[str] = ()


def job_name(dataset: str, kind: str) -> str:
    return f"posecast-{dataset}-{kind}"


def directives(
    wants: Resources, name: str, array: Sequence[int], after: Sequence[str], clusters: Sequence[str]
) -> list[list[str]]:
    """Return the words of each #SBATCH line. No line holds a path, since sbatch has its own quoting rules."""
    values = {
        "array": array and _ranges(array) + (f"%{wants.running}" if wants.running else ""),
        "dependency": after and dependency(after),
        "partition": wants.partition,
        "account": wants.account,
        "time": wants.time,
        "nodes": wants.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": wants.cpus,
        "mem": wants.memory,
        "gres": wants.gpus and ":".join(filter(None, ["gpu", wants.gpu_type, str(wants.gpus)])),
        "signal": f"B:TERM@{wants.warning_s}",
        "open-mode": "append",
    }
    own = [[f"--{key}={value}"] for key, value in values.items() if value]
    # These outrank the site's own options, since the queue is read by them.
    last = [[f"--{key}={value}"] for key, value in {"clusters": ",".join(clusters), "job-name": name}.items() if value]
    return [*own, ["--requeue"], *wants.option_words(), *last]


def write_script(work: Workload, header: Sequence[Sequence[str]], part: int | None, parts: int, folder: Path) -> str:
    """Return the batch script for part `part` of `parts` of `work`. With None, the array index chooses the part."""
    wants = work.resources
    processes = max(wants.gpus, 1)
    lines = ["#!/bin/bash", *(f"#SBATCH {shlex.join(words)}" for words in header)]
    lines += ["", f"cd {shlex.quote(str(Path.cwd()))} || exit", *wants.setup.splitlines()]
    threads = f"$(((SLURM_CPUS_ON_NODE + {processes - 1}) / {processes}))" if processes > 1 else "$SLURM_CPUS_ON_NODE"
    lines.append(f"export OMP_NUM_THREADS={threads}")
    if wants.nodes * processes > 1:  # srun answers a signal by killing its tasks, so Slurm must pass it on
        host = "$(hostname)" if wants.nodes > 1 else "localhost"
        launcher = TORCHRUN.format(python=wants.python, nodes=wants.nodes, processes=processes, host=host)
        lines.append(f"export TORCH_ELASTIC_SHUTDOWN_TIMEOUT={wants.warning_s}")
        forward = 'scancel --signal=TERM "$task"'
    else:
        launcher, forward = "", "kill -TERM $!"
    stuck = UNLESS_STUCK.format(folder=shlex.quote(str(folder))) if work.stages else ""
    task = "$SLURM_JOB_ID" if part else "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
    lines.append(RUN.format(task=task, forward=forward, unless_stuck=stuck, launcher=launcher, **vars(wants)))
    share = "" if work.kind == "train" else f' --part "{part or "$SLURM_ARRAY_TASK_ID"}/{parts}"'
    share += ' --jobs "$SLURM_CPUS_ON_NODE"' if work.stages else ""
    lines += [f"posecast {shlex.join(words)}{share}" for words in work.commands]
    return "\n".join([*lines, f"echo '{CLEAN_END}' >&2", ""])


def dependency(jobs: Sequence[str]) -> str:
    """Return the `afterany` dependency on `jobs`. With `afterok`, one failed task would block all later ones."""
    return ":".join(["afterany", *dict.fromkeys(jobs)])


def _ranges(numbers: Sequence[int]) -> str:
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
