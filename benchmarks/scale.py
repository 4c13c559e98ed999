"""Time and memory as the data grows, up to the size of NTU RGB+D 120. It needs 35 GB in the temporary folder."""

import os
import resource
import shutil
import subprocess
import tempfile
import time
import zipfile
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
import psutil
from inputs import Inputs, clip_names, write_many_clips
from measure import POSECAST, memory, quiet

from posecast.cache.manifest import SPLITS
from posecast.core.devices import Machine
from posecast.pipeline.datasets import ntu
from posecast.pipeline.preparation import register
from posecast.pipeline.runner import run_stage
from posecast.train.run import RUN_FILE, Run

FRAMES, OPEN_FILES, JOB_MB = 8_200_000, 256, 8000


def watch(title: str, *words: object, run: Path | None = None) -> None:
    """Run a command as a job of 8 GB and 256 open files. A signal stops the training of `run` after its first step."""
    began, main, worker, signalled = time.perf_counter(), 0.0, 0.0, False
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
            if run and not signalled and (run / RUN_FILE).exists():  # the trainer catches signals by then
                process.terminate()
                signalled = True
            time.sleep(0.1)
        log.seek(0)
        if signalled:
            assert Run.open(run).progress().step == 1, log.read()
        else:
            assert process.returncode == 0, log.read()
    seconds = time.perf_counter() - began
    print(f"{title}: {seconds:.1f} s, {main:.0f} MB; the largest worker {worker:.0f} MB", flush=True)


def disk_gb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.*")) / 1e9


def write_copies(inputs: Inputs, lengths: dict[str, int], names: list[str], raw: Path) -> int:
    """Copy the clips in `lengths` under `names`, and return the number of frames written.

    Each clip stays in its split, since a run refuses to validate on copies of its training clips.
    """
    raw.mkdir()
    members, frames = inputs.members(".skeleton"), 0
    for split in SPLITS:
        clips, copies = ([name for name in given if ntu.place(name).split == split] for given in (lengths, names))
        with zipfile.ZipFile(source := inputs.work / "split.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for clip in clips:
                archive.writestr(f"{clip}.skeleton", members[f"{clip}.skeleton"])
        write_many_clips(source, raw / f"{split}.zip", copies)
        frames += sum(lengths[clip] for clip in islice(cycle(clips), len(copies)))
    os.sync()
    return frames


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
        lengths = {clip: len(arrays["action"]) for clip, arrays in inputs.stored("parse").items()}
        for count in (2400, 24_000, round(FRAMES / np.mean(list(lengths.values()))))[: 2 + full]:
            names, raw, cache = clip_names(count), work / "raw", work / f"shards-{count}"
            frames = write_copies(inputs, lengths, names, raw)
            title = f"prepare, {count:,} clips of {frames:,} frames"
            watch(title, "prepare", "ntu", "--cache", cache, "--raw", raw, "--no-images")
            print(f"  {disk_gb(raw):.2f} GB of zips, {disk_gb(cache):.2f} GB of shards")
            shutil.rmtree(raw)
        watch("status", "status", "ntu", "--cache", cache)

        def first_step(name: str, *flags: str) -> None:
            words = ["train", "ntu", "--cache", cache, "--device", "cpu", "--out", work / name, *flags]
            watch(f"{name}, to the end of its first step", *words, run=work / name)

        for model in ("joint-mixer", "traj-gcn", "msr-gcn"):
            first_step(model, "--model", model)
        add_features(work, cache, names)
        print(f"  {disk_gb(next(cache.glob('ntu/default/features-*'))):.2f} GB of features")
        first_step("msr-gcn with the gate", "--model", "msr-gcn", "--iaa", "p1")


if __name__ == "__main__":
    main()
