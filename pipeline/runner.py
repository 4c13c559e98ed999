"""Running a stage's unfinished shards on joblib workers."""

import os
import threading
import time
from concurrent.futures import BrokenExecutor
from pathlib import Path

from posecast.cache.manifest import Manifest
from posecast.core.devices import Machine
from posecast.core.errors import PosecastError
from posecast.core.files import temporary_name
from posecast.core.progress import progress_bar

from .sources.raw import RawFile, unpacked
from .stages.stage import Stage
from .update import ShardTask, update_shard

Members = dict[str, list[str]]  # the clips of some shards

# Starting worker processes takes as long as parsing this much text. A clip's other work counts as 30 kB.
SMALL_BYTES, BYTES_A_CLIP = 60_000_000, 30_000


def run_stage(manifest: Manifest, name: str, stage: Stage, machine: Machine, members: Members) -> int:
    """Make the shards in `members` that are outdated or have failed clips, and return the number of those shards."""
    done = manifest.finished([name], members)
    for earlier in stage.reads:
        if not done[earlier].keys() >= manifest.stages[name]["shards"].keys() & members.keys():
            raise PosecastError(f"{name} reads stage {earlier}, which is unfinished: run {manifest.command(earlier)}")
    # A repaired archive member has the fingerprint of the damaged one, so failures are never final.
    wanted = {*manifest.pending(name, done), *(shard for shard, header in done[name].items() if header.problems)}
    left = [shard for shard in members if shard in wanted]
    if not left:
        return 0
    from joblib import Parallel, delayed  # imported late, as it would take a fifth of a run with nothing to do

    scratch = temporary_name(manifest.folder / name)
    tasks = _tasks(manifest, name, stage, {shard: members[shard] for shard in left}, scratch, machine.workers)
    clips = sum(len(task.clips) for task in tasks)
    workers = min(machine.workers, len(tasks))
    files = [file for task in tasks for held in task.clips.values() for file in held.values()]
    small = sum(file.copies[0].size for file in files) + clips * BYTES_A_CLIP < SMALL_BYTES
    with unpacked(files, scratch), progress_bar(desc=f"{name:8}", total=clips, unit="clip") as bar:
        if stage.threaded or workers == 1 or small:
            pool = Parallel(workers if stage.threaded else 1, backend="threading")
            pool(delayed(update_shard)(stage, task, bar.update) for task in tasks)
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
                for count in pool(delayed(update_shard)(stage, task) for task in tasks):
                    bar.update(count)
            except BrokenExecutor as error:
                raise PosecastError(
                    "a worker was killed, most likely because memory ran out: run again, with fewer --jobs"
                ) from error
    return len(tasks)


def _tasks(
    manifest: Manifest, name: str, stage: Stage, members: Members, scratch: Path, workers: int
) -> list[ShardTask]:
    about = {"stage": name, "dataset": manifest.dataset, "units": "mm", "fps": manifest.fps}
    about |= {"settings": dict(stage.settings), **stage.about}
    raw_hashes = manifest.stages[name]["shards"]
    among = sum(map(len, members.values())) // workers
    tasks = []
    for shard in members:
        clips = {
            clip: {role: RawFile(entry, scratch, among) for role, entry in files.items()}
            for clip, files in stage.files(manifest, members[shard]).items()
        }
        earlier = {earlier: manifest.path(earlier, shard) for earlier in stage.reads}
        tasks.append(ShardTask(manifest.path(name, shard), raw_hashes[shard], about, earlier, clips))
    return tasks


def _exit_with_parent(parent: int) -> None:
    """End this worker when the process `parent` dies, since it would outlive a parent that gets SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
