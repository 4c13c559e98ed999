"""Time and memory as the data grows, up to the size of NTU RGB+D 120. It needs 35 GB in the temporary folder."""

import os
import resource
import shutil
import subprocess
import tempfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import psutil
from inputs import Inputs, clip_names, write_many_clips
from measure import POSECAST, memory, quiet

from posecast.core.devices import Machine
from posecast.pipeline.preparation import register
from posecast.pipeline.runner import run_stage

FRAMES, ARCHIVE_CLIPS, OPEN_FILES, JOB_MB = 8_200_000, 57_000, 256, 8000


def watch(title: str, *words: object) -> None:
    """Run a command as a job of 8 GB and 256 open files."""
    began, main, worker = time.perf_counter(), 0.0, 0.0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            [*POSECAST, *map(str, words)],
            stdout=subprocess.DEVNULL,
            stderr=log,
            env=os.environ | {"SLURM_MEM_PER_NODE": str(JOB_MB)},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES)),
        )
        while process.poll() is None:
            main, worker = max([main, *memory([process])]), max([worker, *memory(process.children())])
            time.sleep(0.1)
        log.seek(0)
        assert process.returncode == 0, log.read()
    seconds = time.perf_counter() - began
    print(f"{title}: {seconds:.1f} s, {main:.0f} MB; the largest worker {worker:.0f} MB", flush=True)


def disk_gb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.*")) / 1e9


def add_features(work: Path, cache: Path, names: list[str]) -> None:
    """The same random vectors for every clip, through the stage's own writer: encoding would take days."""
    with zipfile.ZipFile(work / "videos.zip", "w") as archive:
        for name in names:
            archive.writestr(f"{name}_rgb.avi", b"-")
    vectors = np.random.default_rng(0).random((300, 1536)).astype("<f2")

    def encode(clip):
        crop = clip.earlier["crop"]
        kept = {name: crop[name] for name in ("frame", "box", "length")}
        return kept | {"features": vectors[: len(crop["frame"])], "weights_sha256": np.array(["0"], "S64")}

    manifest, stages = register(cache, "ntu", [work / "videos.zip"], "default", {}, Machine())
    run_stage(manifest, "crop", stages["crop"], Machine(), manifest.members())
    run_stage(manifest, "features", replace(stages["features"], work=encode), Machine(), manifest.members())


@click.command()
@click.option("--full/--no-full", default=True, help="Go on to 8.2 million frames.")
def main(full: bool) -> None:
    with tempfile.TemporaryDirectory() as folder, quiet():
        inputs = Inputs.make(work := Path(folder), "cpu")
        each = np.mean([len(arrays["action"]) for arrays in inputs.stored("parse").values()])
        for count in (2400, 24_000, round(FRAMES / each))[: 2 + full]:
            names, raw, cache = clip_names(count), work / "raw", work / f"shards-{count}"
            raw.mkdir()
            for first in range(0, count, ARCHIVE_CLIPS):
                write_many_clips(inputs.skeletons, raw / f"{first}.zip", names[first : first + ARCHIVE_CLIPS])
            os.sync()
            title = f"prepare, {count:,} clips of {count * each:,.0f} frames"
            watch(title, "prepare", "ntu", "--cache", cache, "--raw", raw, "--no-images")
            print(f"  {disk_gb(raw):.2f} GB of zips, {disk_gb(cache):.2f} GB of shards")
            shutil.rmtree(raw)
        watch("status", "status", "ntu", "--cache", cache)
        first_step = ["train", "ntu", "--cache", cache, "--minutes", "1e-9", "--device", "cpu", "--out"]
        for model in ("traj-gcn", "msr-gcn"):
            watch(f"{model}, to the end of its first step", *first_step, work / model, "--model", model)
        add_features(work, cache, names)
        print(f"  {disk_gb(next(cache.glob('ntu/default/features-*'))):.2f} GB of features")
        watch("The same with the gate", *first_step, work / "gated", "--model", "msr-gcn", "--iaa", "p1")


if __name__ == "__main__":
    main()
