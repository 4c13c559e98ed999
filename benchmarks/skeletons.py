"""From skeleton archives to batches, and how soon commands answer."""

import shutil
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace

import numpy as np
import plain
from inputs import Inputs, clip_names, write_many_clips
from measure import PLAIN, POSECAST, Case, command

from posecast.cache import Windows
from posecast.cache.manifest import FileEntry
from posecast.cache.rows import Rows
from posecast.cache.shard import Place, file_identity
from posecast.pipeline.datasets import ntu
from posecast.pipeline.sources.raw import RawFile

CLIPS, BATCH, BATCHES = 5000, 2048, 8


def cases(inputs: Inputs) -> Iterator[Case]:
    yield Case("Parse NTU text, one core", "MB", partial(parse, inputs, True), partial(parse, inputs, False))
    write_many_clips(inputs.skeletons, inputs.work / "many.zip", clip_names(CLIPS))
    sides = (partial(zips_to_windows, inputs, ours) for ours in (True, False))
    yield Case(f"Zips to windows, {CLIPS:,} clips, as a command", "clips", *sides, warm_up=0, repeats=1, commands=True)
    write_frames(inputs)
    baseline = partial(batches, inputs, "plain")
    for how in ("the trainer", "the trainer, mapped", "Windows in a DataLoader"):
        yield Case(f"Batches of {BATCH} with features, {how}", "windows", partial(batches, inputs, how), baseline)
    where = ["ntu", "--cache", inputs.cache]
    commands = {"--help": ["--help"], "status": ["status", *where], "prepare, with nothing to do": ["prepare", *where]}
    for title, words in commands.items():
        yield Case(f"posecast {title}", "s", partial(answer, *words), commands=True)


def parse(inputs: Inputs, ours: bool):
    texts = list(inputs.members(".skeleton").values())[::3]
    file = RawFile(FileEntry(fingerprint="", copies=[], conflict=False), among=CLIPS)
    read = (lambda text: ntu.parse_text(file, text.rstrip())) if ours else plain.parse_skeleton
    return sum(map(len, texts)) / 1e6, lambda: [read(text) for text in texts]


def zips_to_windows(inputs: Inputs, ours: bool):
    """Ours goes on through selection, filter and joints, and writes shards; the baseline stops at parsed clips."""
    archive, out = inputs.work / "many.zip", inputs.work / f"many-{ours}"

    def work() -> None:
        shutil.rmtree(out, ignore_errors=True)
        if ours:
            command(*POSECAST, "prepare", "ntu", "--raw", archive, "--cache", out, "--no-images", "--jobs", 2)
        else:
            command(*PLAIN, "unzip_and_parse", archive, out)

    return CLIPS, work


def write_frames(inputs: Inputs) -> None:
    """Write the training frames to one HDF5 file, with a random image vector for each: few clips have a video."""
    import h5py

    positions = np.concatenate([piece for _, piece in Windows(inputs.cache, "ntu").positions.pieces()])
    with h5py.File(inputs.work / "frames.h5", "w") as file:
        file["positions"] = positions
        file["features"] = np.random.default_rng(0).random((len(positions), 1536), np.float32).astype("<f2")


def windows_with_features(inputs: Inputs) -> Windows:
    """Return the training windows, with the vectors of `write_frames`."""
    import h5py

    windows, path = Windows(inputs.cache, "ntu"), inputs.work / "frames.h5"
    with h5py.File(path) as file:
        features = file["features"]
        place = Place(path, file_identity(file.id.get_vfd_handle()), features.id.get_offset(), "<f2", features.shape)
    windows.features, windows.with_features = Rows([place]), True
    windows.index["feature_row"] = windows.index["row"] + 11
    return windows


def batches(inputs: Inputs, how: str):
    import torch
    from torch.utils.data import DataLoader

    from posecast.train.data.batches import Batches

    windows = windows_with_features(inputs)
    order = torch.randint(len(windows), (BATCHES, BATCH))
    if how.startswith("the trainer"):
        run = SimpleNamespace(image_size=1536, settings=SimpleNamespace(control=None))  # all that is asked of a run
        held = Batches(windows, torch.device("cpu"), 0 if "mapped" in how else 2**40).with_images(run)
        return order.numel(), lambda: [len(held.gather(numbers)) for numbers in order]
    data = plain.WindowFile(inputs.work / "frames.h5", windows.index["row"]) if how == "plain" else windows
    loader = DataLoader(
        data, batch_sampler=order.tolist(), num_workers=2, persistent_workers=True, multiprocessing_context="fork"
    )
    return order.numel(), lambda: [len(batch) for batch in loader]


def answer(*words: object):
    return 1, lambda: command(*POSECAST, *words)
