"""posecast beside the plain baselines, on the same cores in the same run. See docs/benchmarks.md."""

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from functools import partial
from itertools import cycle, product
from pathlib import Path

import numpy as np
import plain
import psutil

from posecast.cache.manifest import FileEntry, Manifest
from posecast.cache.shard import read_shard
from posecast.cli.text import table
from posecast.pipeline.datasets import ntu
from posecast.pipeline.preparation import prepare
from posecast.pipeline.raw import RawFile
from posecast.pipeline.synthetic.downloads import write_downloads
from posecast.pipeline.vision.weights import DEFAULT_BACKBONE

POSECAST = Path(sys.executable).with_name("posecast")
ROUNDS = 3
VIDEOS = 12
OFFICIAL_MEMBERS = 57_000  # in the larger skeleton archive


def fastest(*works: Callable[[], object]) -> list[float]:
    """The best time of each, taking turns so that a busy moment hits all alike."""
    times = np.empty((ROUNDS, len(works)))
    for turn, (column, work) in product(range(ROUNDS), enumerate(works)):
        began = time.perf_counter()
        work()
        times[turn, column] = time.perf_counter() - began
    return times.min(axis=0).tolist()


def command(*words: object) -> None:
    subprocess.run([POSECAST, *map(str, words)], check=True, capture_output=True)


def members(downloads: Path, suffix: str) -> dict[str, bytes]:
    archives = [zipfile.ZipFile(path) for path in sorted(downloads.glob("*.zip"))]
    return {Path(name).name: z.read(name) for z in archives for name in z.namelist() if name.endswith(suffix)}


def parsing(texts: list[bytes]) -> list[str]:
    file = RawFile(FileEntry(fingerprint="", copies=[], conflict=False))
    megabytes = sum(map(len, texts)) / 1e6
    ours, theirs = fastest(
        lambda: [ntu.parse_text(file, text.rstrip()) for text in texts],
        lambda: [plain.parse_skeleton(text) for text in texts],
    )
    return ["Parse NTU text, one core", *(f"{megabytes / t:.0f} MB/s" for t in (ours, theirs)), f"{theirs / ours:.2f}x"]


def features(downloads: Path, work: Path) -> list[list[str]]:
    """Ours starts from a zip and writes shards; the baseline gets unpacked videos."""
    import timm
    import torch

    videos = dict(list(members(downloads, ".avi").items())[:VIDEOS])
    with zipfile.ZipFile(work / "videos.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in videos.items():
            (work / name).write_bytes(content)
            archive.writestr(name, content)
    cache = work / "shards"
    prepare(cache, "ntu", [*downloads.glob("*skeletons*"), work / "videos.zip"])
    manifest = Manifest.open(cache, "ntu")
    shards = [read_shard(manifest.path("features", shard)) for shard in manifest.stages["features"]["shards"]]
    stored = {clip: record.arrays for shard in shards for clip, record in shard.records.items()}

    model = timm.create_model(DEFAULT_BACKBONE, pretrained=True, num_classes=0).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 300, 300),), work / "b3.onnx", input_names=["x"], verbose=False)
    corners = {
        f"{clip}_rgb.avi": list(zip(arrays["frame"].tolist(), arrays["box"][:, :2].tolist(), strict=True))
        for clip, arrays in stored.items()
    }
    (work / "corners.json").write_text(json.dumps(corners))

    def afresh(run: Callable[[], object]) -> None:
        shutil.rmtree(cache / "ntu/default" / manifest.stages["features"]["folder"])
        run()

    times = fastest(
        partial(afresh, lambda: prepare(cache, "ntu", stage="features", device="cpu")),
        partial(plain.encode_videos, work),
        partial(afresh, lambda: command("features", "ntu", "--cache", cache, "--device", "cpu")),
        partial(subprocess.run, [sys.executable, plain.__file__, work], check=True, capture_output=True),
    )
    ours = torch.tensor(np.concatenate([arrays["features"] for arrays in stored.values()]), dtype=torch.float32)
    cosine = torch.cosine_similarity(ours, torch.tensor(np.load(work / "features.npy"))).min()
    rows = [
        [f"Videos to features, {how}", *(f"{len(ours) / t:.1f} frames/s" for t in pair), f"{pair[1] / pair[0]:.2f}x"]
        for how, pair in {"from Python": times[:2], "whole command": times[2:]}.items()
    ]
    return [*rows, [f"Least cosine between the two, of {len(ours)} frames", f"{cosine:.5f}", "", ""]]


def worker_memory(texts: list[bytes], work: Path) -> list[str]:
    """Shards and an archive directory as large as the full dataset's."""
    names = [
        f"S001C{c:03d}P{p:03d}R{r:03d}A{a:03d}" for p, c, r, a in product((1, 2, 4, 5), (1, 2, 3), (1, 2), range(1, 61))
    ]
    with zipfile.ZipFile(work / "full.zip", "w") as archive:
        for name, text in zip(names, cycle(texts)):
            archive.writestr(f"{name}.skeleton", text)
        for number in range(OFFICIAL_MEMBERS - len(names)):
            archive.writestr(f"nturgb+d_skeletons/{number:029d}", b"")
    words = ["prepare", "ntu", "--cache", work / "full", "--raw", work / "full.zip", "--jobs", "2"]
    process, peak = psutil.Popen([POSECAST, *words], stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max([peak, *(child.memory_info().rss for child in process.children())])
        time.sleep(0.01)
    assert process.returncode == 0
    return ["Peak memory of a skeleton worker", f"{peak / 1e6:.0f} MB", "", ""]


def start_up(cache: Path) -> list[list[str]]:
    commands = {"--help": [], "status": ["ntu", "--cache", cache], "prepare": ["ntu", "--cache", cache]}
    times = fastest(*(partial(command, verb, *rest) for verb, rest in commands.items()))
    titles = ("posecast --help", "posecast status", "A second posecast prepare")
    return [[title, f"{seconds:.2f} s", "", ""] for title, seconds in zip(titles, times, strict=True)]


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    samples = os.environ.get("POSECAST_SAMPLES")
    with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        work = Path(folder)
        downloads = Path(samples, "ntu") if samples else work / "downloads"
        if not samples:
            write_downloads(downloads)
        texts = list(members(downloads, ".skeleton").values())
        rows = [parsing(texts), *features(downloads, work), worker_memory(texts, work), *start_up(work / "shards")]
    title = f"{'Real' if samples else 'Synthetic'} data, {psutil.cpu_count()} cores"
    print(table([[title, "posecast", "plain", "ratio"], *rows]))


if __name__ == "__main__":
    main()
