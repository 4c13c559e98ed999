"""Running a stage's unfinished shards on joblib workers."""

import os
import sys
import threading
import time
from concurrent.futures import BrokenExecutor
from pathlib import Path

from joblib import Parallel, delayed
from tqdm import tqdm

from posecast.cache.manifest import Manifest
from posecast.cache.shard import Header
from posecast.core.devices import Machine
from posecast.core.errors import PosecastError
from posecast.core.files import temporary_name

from .sources.raw import RawFile, unpacked
from .stages.stage import Stage
from .update import Job, update_shard

Members = dict[str, list[str]]  # the clips of some shards

# Starting worker processes takes as long as parsing this much text. A clip's other work counts as 30 kB.
SMALL_BYTES, BYTES_A_CLIP = 60_000_000, 30_000


def run_stage(manifest: Manifest, name: str, stage: Stage, machine: Machine, members: Members) -> int:
    """Make those of `members` that are not up to date, try failed files again, and return how many that was."""
    done = manifest.finished([name], members)
    for earlier in stage.reads:
        if not done[earlier].keys() >= manifest.stages[name]["shards"].keys() & members.keys():
            raise PosecastError(f"{name} reads stage {earlier}, which is unfinished: run {manifest.command(earlier)}")
    scratch = temporary_name(manifest.folder / name)
    jobs = _jobs(manifest, name, stage, members, done[name], scratch, machine.workers)
    if not jobs:
        return 0
    clips = sum(len(job.clips) for job in jobs)
    workers = min(machine.workers, len(jobs))
    files = [file for job in jobs for held in job.clips.values() for file in held.values()]
    small = sum(file.copies[0].size for file in files) + clips * BYTES_A_CLIP < SMALL_BYTES
    pace = 0.1 if sys.stderr.isatty() else 30  # seconds between updates
    with unpacked(files, scratch), tqdm(desc=f"{name:8}", total=clips, unit="clip", mininterval=pace) as bar:
        if stage.threaded or workers == 1 or small:
            pool = Parallel(workers if stage.threaded else 1, backend="threading")
            pool(delayed(update_shard)(stage, job, bar.update) for job in jobs)
        else:
            # Always the same pool size, so that the processes of one stage serve the next.
            pool = Parallel(
                machine.workers,
                return_as="generator_unordered",
                batch_size=1,
                initializer=_exit_with_parent,
                initargs=(os.getpid(),),
            )
            try:
                for count in pool(delayed(update_shard)(stage, job) for job in jobs):
                    bar.update(count)
            except BrokenExecutor as error:
                raise PosecastError(
                    "a worker was killed, most likely for want of memory: run again, with fewer --jobs"
                ) from error
    return len(jobs)


def _jobs(
    manifest: Manifest, name: str, stage: Stage, members: Members, done: dict[str, Header], scratch: Path, workers: int
) -> list[Job]:
    about = {"stage": name, "dataset": manifest.dataset, "units": "mm", "fps": manifest.fps}
    about |= {"settings": dict(stage.settings), **stage.about}
    stamps = manifest.stages[name]["shards"]
    # A mended archive member has the fingerprint of the damaged one, so failures are never final.
    left = [shard for shard in stamps if shard in members and (shard not in done or done[shard].problems)]
    among = sum(len(members[shard]) for shard in left) // workers
    jobs = []
    for shard in left:
        clips = {
            clip: {role: RawFile(entry, scratch, among) for role, entry in files.items()}
            for clip, files in stage.files(manifest, members[shard]).items()
        }
        earlier = {earlier: manifest.path(earlier, shard) for earlier in stage.reads}
        jobs.append(Job(manifest.path(name, shard), stamps[shard], about, earlier, clips))
    return jobs


def _exit_with_parent(parent: int) -> None:
    """Workers would outlive a parent that was killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
