"""Submitting the tasks of some workloads that are neither finished nor queued."""

import logging
from collections.abc import Sequence, Set
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import TypedDict

import msgspec

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError
from posecast.core.files import locked, write_atomically
from posecast.core.parts import take_part

from . import client
from .ledger import Ledger, SubmittedJob
from .script import LOG, Workload, dependency, directives, job_name, write_script

log = logging.getLogger(__name__)

MAX_CORES_PER_GPU = 8


class Sent(TypedDict):
    kind: str
    job: str
    tasks: list[int]
    script: str


def submit(manifest: Manifest, workloads: Sequence[Workload], dry_run: bool) -> list[Sent]:
    """Submit the workloads, each depending on those before it. Return the jobs, which `dry_run` only describes."""
    with nullcontext() if dry_run else locked(manifest.folder / "slurm/.lock"):
        return _Submitter(Ledger(manifest), dry_run).submit(workloads)


class _Submitter:
    def __init__(self, ledger: Ledger, dry_run: bool) -> None:
        self._ledger, self._dry_run, self._sent = ledger, dry_run, list[Sent]()
        self._describe = cache(client.describe)
        self._earlier: list[SubmittedJob] = []  # those that the next workload must wait for

    def submit(self, workloads: Sequence[Workload]) -> list[Sent]:
        try:
            queued = self._ledger.queued()
        except PosecastError:
            if not self._dry_run:
                raise
            queued = []
        for work in (work for work in workloads if work.missing):
            of_kind = [task for task in queued if task.job.kind == work.kind]
            same = [task for task in of_kind if {*work.keys} <= {*task.job.keys}]
            if work.stages:  # other jobs of these stages may be doing a part of its work
                self._earlier += [task.job for task in of_kind if task not in same]
            if same:
                log.info("%s: %d tasks are queued already", work.kind, len(same))
            if self._sent and not self._dry_run:
                self._delay([(job, task) for job, task, state in same if state == "pending"])
            if left := work.missing.difference(*(job.tasks[task] for job, task, _ in same)):
                if (clusters := self._clusters_for(work)) is None:
                    log.warning("%s: not submitted, as a job cannot wait for one on another cluster.", work.kind)
                    log.warning("Submit again once the earlier jobs have ended.")
                    break
                self._earlier += self._send(work, left, clusters)
            self._earlier += [task.job for task in same]
        return self._sent

    def _cluster(self, name: str) -> client.Cluster:
        try:
            return self._describe("" if name == "all" else name)
        except PosecastError:
            if not self._dry_run:
                raise
            return client.Cluster(name)  # a dry run on a machine that cannot reach Slurm

    def _clusters_for(self, work: Workload) -> list[str] | None:
        """Return the clusters that `work` may go to. It must share the earlier jobs' cluster; None if it cannot."""
        allowed, taken = work.resources.clusters(), {self._cluster(job.cluster).name for job in self._earlier}
        if not taken:
            return allowed
        if len(taken) == 1 and allowed == ["all"]:
            return list(taken)
        return [name for name in allowed if {self._cluster(name).name} == taken] or None

    def _delay(self, tasks: Sequence[tuple[SubmittedJob, str]]) -> None:
        """Make pending `tasks` depend on the new jobs too. A failure, as for a task that has started, only warns."""
        for cluster in {job.cluster for job, _ in tasks}:
            ids = ",".join(job.task_id(task) for job, task in tasks if job.cluster == cluster)
            after = [job.id for job in self._earlier if self._cluster(job.cluster) == self._cluster(cluster)]
            try:
                if after:
                    client.call("scontrol", cluster, "update", f"JobId={ids}", f"Dependency={dependency(after)}")
            except PosecastError as error:
                log.warning("%s\nIf these tasks fail because their input is missing, submit again.", error)

    def _send(self, work: Workload, left: Set[str], clusters: list[str]) -> list[SubmittedJob]:
        """Submit the parts of `work` that have items in `left`: as one job array, or as single jobs without arrays."""
        ledger, wants = self._ledger, work.resources
        # Most clusters would give one core, on which decoding and gathering batches starve the GPU.
        if wants.gpus and not wants.names_cores and (share := client.cores_per_gpu(clusters[0], wants.partition)):
            work = replace(work, resources=(wants := replace(wants, cpus=wants.gpus * min(share, MAX_CORES_PER_GPU))))
        array_limit = min(self._cluster(name).max_array_tasks for name in clusters)
        parts = min(wants.tasks, array_limit or wants.running or wants.tasks, len(work.items))
        shares = {number: take_part(work.items, f"{number}/{parts}") for number in range(1, parts + 1)}
        numbers = [number for number, items in shares.items() if not left.isdisjoint(items)]
        name, after, jobs = job_name(ledger.manifest.dataset, work.kind), [job.id for job in self._earlier], []
        for tasks in [numbers] if array_limit else [[number] for number in numbers]:
            only = None if array_limit else tasks[0]
            header = directives(wants, name, [] if only else tasks, after, clusters)
            script = write_script(work, header, only, parts, ledger.manifest.folder)
            job = SubmittedJob(
                id=f"{work.kind.upper()}_JOB", kind=work.kind, keys=list(work.keys), stages=list(work.stages),
                tasks={str(number): shares[number] for number in tasks}, sources=ledger.sources, cluster=clusters[0],
                is_array=not only,
            )  # fmt: skip
            if not self._dry_run:
                path = ledger.folder / f"{len(ledger.jobs) + 1:03d}-{work.kind}.sh"
                write_atomically(path, script.encode(errors="surrogateescape"))
                pattern = LOG.format(kind=work.kind, job="%j" if only else "%A", task=only or "%a")
                number, cluster = client.sbatch(path, [*chain(*header)], pattern)
                ledger.add(job := msgspec.structs.replace(job, id=number, cluster=cluster or job.cluster))
                log.info("%s: submitted %d of %d parts as job %s, from %s", work.kind, len(tasks), parts, job.id, path)
            clusters = [job.cluster]  # so that later jobs can wait for all of them
            jobs.append(job)
            self._sent.append(Sent(kind=work.kind, job=job.id, tasks=tasks, script=script))
        return jobs
