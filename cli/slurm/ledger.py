"""What was submitted for a preparation, and what has become of it, judged from the queue and the finished work."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypedDict

import msgspec

from posecast.cache.manifest import Finished, Manifest
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.hashing import fingerprint

from . import client
from .script import CLEAN_END, LOG, job_name

STATUS_TIMEOUT_S = 10


class SubmittedJob(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: str
    keys: list[str]
    stages: list[str]
    tasks: dict[str, list[str]]  # by their number, with the shards or run folders that each is to do
    sources: str = ""  # the hash of the preparation's sources when it was submitted
    cluster: str = ""
    is_array: bool = True

    def task_id(self, task: str) -> str:
        return f"{self.id}_{task}" if self.is_array else self.id


class QueuedTask(NamedTuple):
    job: SubmittedJob
    task: str
    state: str


class TaskRow(TypedDict):
    job: str
    task: int
    kind: str
    state: str  # one of squeue's; or done, stopped (by --minutes), failed, or unknown (away from the cluster)
    log: str


class Ledger:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.folder = manifest, manifest.folder / "slurm"
        self.sources, self._path = fingerprint(manifest.sources), self.folder / "jobs.json"
        try:
            content = self._path.read_bytes() if self._path.exists() else b"[]"
            self.jobs = msgspec.json.decode(content, type=list[SubmittedJob])
        except msgspec.DecodeError as error:
            raise PosecastError(f"{self._path} is damaged ({error}): delete it once its jobs have ended") from None

    def add(self, job: SubmittedJob) -> None:
        self.jobs.append(job)
        write_atomically(self._path, msgspec.json.encode(self.jobs))

    def tried(self) -> set[str]:
        """Return the stages that were submitted with the sources as they are now."""
        return {stage for job in self.jobs if job.sources == self.sources for stage in job.stages}

    def queued(self, timeout_s: float | None = None) -> list[QueuedTask]:
        names = sorted({job_name(self.manifest.dataset, job.kind) for job in self.jobs})
        states = {cluster: client.queued(cluster, names, timeout_s) for cluster in {job.cluster for job in self.jobs}}
        return [
            QueuedTask(job, task, state)
            for job in self.jobs
            for task in job.tasks
            if (state := states[job.cluster].get(job.task_id(task)))
        ]

    def tasks(self) -> list[TaskRow]:
        """Return the state of each submitted task, leaving out those whose work was submitted again in a later job."""
        try:
            queued, ended = self.queued(STATUS_TIMEOUT_S), "failed"
        except PosecastError:  # away from the cluster
            queued, ended = [], "unknown"
        states = {(job.cluster, job.id, task): state for job, task, state in queued}
        done = self.manifest.finished({stage for job in self.jobs for stage in job.stages})
        rows, taken_over = list[TaskRow](), set[tuple[str, str]]()
        for job in reversed(self.jobs):
            for task, items in reversed(job.tasks.items()):
                left = {(job.kind, item) for item in self._unfinished(job, items, done)}
                given = {(job.kind, item) for item in items}
                log = self.folder / LOG.format(kind=job.kind, job=job.id, task=task)
                state = states.get((job.cluster, job.id, task)) or (ended if left - taken_over else "done")
                if state == ended and not job.stages and log.exists() and CLEAN_END.encode() in log.read_bytes():
                    state = "stopped"
                if state != "done" or not given & taken_over:
                    rows.append(TaskRow(job=job.id, task=int(task), kind=job.kind, state=state, log=str(log)))
                taken_over |= given
        return rows[::-1]

    def _unfinished(self, job: SubmittedJob, items: list[str], done: Finished) -> Iterator[str]:
        if job.stages:
            pending = {shard for stage in job.stages for shard in self.manifest.pending(stage, done)}
            return (item for item in items if item in pending)
        from posecast.experiments.results import is_scored
        from posecast.train.run import is_finished

        return (item for item in items if not (is_scored if job.kind == "sweep" else is_finished)(Path(item)))
