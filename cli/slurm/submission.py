"""Submitting the tasks of some arrays that are neither finished nor queued."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from ...cache.files import locked, write_atomically
from ...cache.manifest import Manifest
from ...cache.parts import take_part
from . import client
from .ledger import Job, Ledger
from .script import LOG, Array, dependency, job_name, write_script

log = logging.getLogger(__name__)


def submit(manifest: Manifest, arrays: Sequence[Array], dry_run: bool) -> Iterator[dict[str, object]]:
    """Each array waits for those before it. Yields what is submitted, or would be."""
    with nullcontext() if dry_run else locked(manifest.folder / "slurm/.lock"):
        ledger = Ledger(manifest)
        states = ledger.queued() if client.is_installed() or not dry_run else {}
        most, after, is_new = client.most_tasks(), list[str](), False
        for array in arrays:
            live = {
                (job.id, task): items
                for job in ledger.jobs
                for task, items in job.tasks.items()
                if (job.kind, job.key) == (array.kind, array.key) and (job.id, task) in states
            }
            waiting = [f"{job}_{task}" for job, task in live if states[job, task] == "pending"]
            if is_new and waiting and not dry_run:  # they keep their place in the queue
                client.call("scontrol", "update", f"JobId={','.join(waiting)}", f"Dependency={dependency(after)}")
            ids = list(dict.fromkeys(job for job, _ in live))
            if ids:
                log.info("%s: %d tasks are queued already, in job %s", array.kind, len(live), ", ".join(ids))

            left = array.missing.difference(*live.values())
            parts = min(array.resources.tasks, most, len(array.items))
            shares = {number: take_part(array.items, f"{number}/{parts}") for number in range(1, parts + 1)}
            tasks = {number: items for number, items in shares.items() if not left.isdisjoint(items)}
            if tasks:
                script = write_script(array, job_name(manifest.dataset, array.kind), list(tasks), parts, after)
                job = f"{array.kind.upper()}_JOB"
                if not dry_run:
                    path = ledger.folder / f"{len(ledger.jobs) + 1:03d}-{array.kind}.sh"
                    write_atomically(path, script.encode(errors="surrogateescape"))
                    job = client.sbatch(path, LOG.format(kind=array.kind, job="%A", task="%a"))
                    given = {str(number): items for number, items in tasks.items()}
                    ledger.add(Job(id=job, kind=array.kind, key=array.key, stages=list(array.stages), tasks=given))
                    log.info(
                        "%s: submitted %d of %d parts as job %s, from %s", array.kind, len(tasks), parts, job, path
                    )
                yield {"kind": array.kind, "job": None if dry_run else job, "tasks": list(tasks), "script": script}
                ids, is_new = [*ids, job], True
            after = [*after, *ids]
