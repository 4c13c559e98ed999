"""What was submitted for a preparation, and what has become of it, judged from the queue and the finished work."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.hashing import fingerprint
from posecast.experiments.results import is_scored
from posecast.train.progress import is_finished

from . import client
from .script import LOG, Array, job_name

STATUS_TIMEOUT_S = 10


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    kind: str
    keys: list[str]
    stages: list[str]
    tasks: dict[str, list[str]]  # the shards or run folders that each is to do
    sources: str = ""  # their fingerprint when it was submitted


class Ledger:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.folder = manifest, manifest.folder / "slurm"
        self._path = self.folder / "jobs.json"
        self._sources = fingerprint(manifest.sources)
        try:
            self.jobs = [Job(**job) for job in json.loads(self._path.read_bytes())] if self._path.exists() else []
        except (TypeError, ValueError) as error:
            raise PosecastError(f"{self._path} is damaged ({error}): delete it once its jobs have ended") from None

    def add(self, job: str, array: Array, tasks: dict[str, list[str]]) -> None:
        keys, stages = list(array.keys), list(array.stages)
        self.jobs.append(Job(id=job, kind=array.kind, keys=keys, stages=stages, tasks=tasks, sources=self._sources))
        write_atomically(self._path, json.dumps([asdict(job) for job in self.jobs]).encode())

    def tried(self) -> set[str]:
        """The stages that were submitted with the sources as they are now."""
        return {stage for job in self.jobs if job.sources == self._sources for stage in job.stages}

    def queued(self, timeout_s: float | None = None) -> dict[tuple[str, str], str]:
        return client.queued({job_name(self.manifest.dataset, job.kind) for job in self.jobs}, timeout_s)

    def tasks(self) -> list[dict[str, Any]]:
        """A row for each task, but for those that ended unfinished and were submitted again."""
        try:
            states, ended = self.queued(STATUS_TIMEOUT_S), "failed"
        except PosecastError:  # away from the cluster
            states, ended = {}, "unknown"
        done = self.manifest.finished({stage for job in self.jobs for stage in job.stages})
        rows, taken_over = [], set[tuple[str, str]]()
        for job in reversed(self.jobs):
            for task, items in job.tasks.items():
                left = {(job.kind, item) for item in self._unfinished(job, items, done)}
                given = {(job.kind, item) for item in items}
                state = states.get((job.id, task)) or (ended if left - taken_over else "done")
                if state != "done" or not given & taken_over:
                    log = self.folder / LOG.format(kind=job.kind, job=job.id, task=task)
                    rows.append({"job": job.id, "task": int(task), "kind": job.kind, "state": state, "log": str(log)})
                taken_over |= given
        return sorted(rows, key=lambda row: (int(row["job"]), row["task"]))

    def _unfinished(self, job: Job, items: list[str], done: dict[str, Any]) -> Iterator[str]:
        if job.stages:
            wanted = {stage: self.manifest.stages[stage]["shards"] for stage in job.stages}
            return (item for item in items if any(item in wanted[s] and item not in done[s] for s in wanted))
        return (item for item in items if not (is_scored if job.kind == "sweep" else is_finished)(Path(item)))
