"""Submitting the tasks of some arrays that are neither finished nor queued."""

import logging
from collections.abc import Sequence, Set
from contextlib import nullcontext
from itertools import chain
from typing import Any

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError
from posecast.core.files import locked, write_atomically
from posecast.core.parts import take_part

from . import client
from .ledger import Ledger
from .script import LOG, Array, dependency, directives, job_name, write_script

log = logging.getLogger(__name__)


def submit(manifest: Manifest, arrays: Sequence[Array], dry_run: bool) -> list[dict[str, Any]]:
    """Each array waits for those before it. Returns what is submitted, or would be."""
    with nullcontext() if dry_run else locked(manifest.folder / "slurm/.lock"):
        ledger = Ledger(manifest)
        try:
            states, most = ledger.queued(), client.most_tasks()
        except PosecastError:
            if not dry_run:
                raise
            states, most = {}, client.DEFAULT_MAX_ARRAY_SIZE - 1  # a look from away from the cluster
        after, sent = list[str](), list[dict[str, Any]]()
        for array in (array for array in arrays if array.missing):
            queued = [(job, task) for job in ledger.jobs for task in job.tasks if (job.id, task) in states]
            same = [(job, task) for job, task in queued if job.kind == array.kind and {*array.keys} <= {*job.keys}]
            if array.stages:  # other jobs of these stages may be doing a part of its work
                after += [job.id for job, task in queued if job.kind == array.kind and (job, task) not in same]
            if same:
                log.info("%s: %d tasks are queued already", array.kind, len(same))
            waiting = [f"{job.id}_{task}" for job, task in same if states[job.id, task] == "pending"]
            if sent and waiting and not dry_run:
                _delay(waiting, after)
            left = array.missing.difference(*(job.tasks[task] for job, task in same))
            if left:
                sent.append(_send(ledger, array, left, min(array.resources.tasks, most), after, dry_run))
                after.append(sent[-1]["job"])
            after += [job.id for job, _ in same]
    return sent


def _delay(tasks: Sequence[str], after: Sequence[str]) -> None:
    """They keep their place in the queue. One that has started meanwhile is refused, which must not stop the rest."""
    try:
        client.call("scontrol", "update", f"JobId={','.join(tasks)}", f"Dependency={dependency(after)}")
    except PosecastError as error:
        log.warning("%s\nIf these tasks fail for want of their input, submit again.", error)


def _send(
    ledger: Ledger, array: Array, left: Set[str], most: int, after: Sequence[str], dry_run: bool
) -> dict[str, Any]:
    """Submit the parts that hold some of `left`."""
    parts = min(most, len(array.items))
    shares = {number: take_part(array.items, f"{number}/{parts}") for number in range(1, parts + 1)}
    tasks = {number: items for number, items in shares.items() if not left.isdisjoint(items)}
    header = directives(array.resources, job_name(ledger.manifest.dataset, array.kind), list(tasks), after)
    script = write_script(array, header, parts, ledger.manifest.folder)
    job = f"{array.kind.upper()}_JOB"
    if not dry_run:
        path = ledger.folder / f"{len(ledger.jobs) + 1:03d}-{array.kind}.sh"
        write_atomically(path, script.encode(errors="surrogateescape"))
        job = client.sbatch(path, [*chain(*header)], LOG.format(kind=array.kind, job="%A", task="%a"))
        given = {str(number): items for number, items in tasks.items()}
        ledger.add(job, array, given)
        log.info("%s: submitted %d of %d parts as job %s, from %s", array.kind, len(tasks), parts, job, path)
    return {"kind": array.kind, "job": job, "tasks": list(tasks), "script": script}
