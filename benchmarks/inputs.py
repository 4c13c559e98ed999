"""What the benchmarks work on: the samples if POSECAST_SAMPLES is set, else synthetic downloads."""

import os
import shutil
import struct
import zipfile
from copy import copy
from dataclasses import dataclass
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np

from posecast.cache.manifest import Manifest
from posecast.cache.shard import read_shard
from posecast.pipeline import prepare
from posecast.pipeline.datasets import ntu
from posecast.pipeline.synthetic.downloads import write_downloads
from posecast.pipeline.vision import weights

VIDEOS = 6


@dataclass(frozen=True)
class Inputs:
    work: Path
    samples: Path | None
    device: str
    alone: bool = False  # whether the plain sides are left out

    @classmethod
    def make(cls, work: Path, device: str, alone: bool = False) -> "Inputs":
        samples = os.environ.get("POSECAST_SAMPLES")
        inputs = cls(work, Path(samples).resolve() if samples else None, device, alone)
        if not samples:
            write_downloads(inputs.downloads)
        prepare(inputs.cache, "ntu", [inputs.skeletons], images=False)
        return inputs

    @property
    def downloads(self) -> Path:
        return self.samples / "ntu" if self.samples else self.work / "downloads"

    @property
    def skeletons(self) -> Path:
        return next(self.downloads.glob("*skeletons*.zip"))

    @property
    def cache(self) -> Path:
        return self.work / "shards"

    def members(self, suffix: str) -> dict[str, bytes]:
        archives = [zipfile.ZipFile(path) for path in sorted(self.downloads.glob("*.zip"))]
        return {Path(name).name: z.read(name) for z in archives for name in z.namelist() if name.endswith(suffix)}

    def videos(self) -> dict[str, bytes]:
        return dict(islice(self.members(".avi").items(), VIDEOS))

    def backbone(self) -> dict[str, str]:
        """Settings for EfficientNet-B3. Without its weights untrained ones stand in, which on a CPU stay in float32."""
        if weights.downloaded_backbone(weights.DEFAULT_BACKBONE):
            return {}
        path = self.work / "untrained.safetensors"
        if not path.exists():
            import safetensors.torch
            import timm

            safetensors.torch.save_file(timm.create_model(weights.DEFAULT_BACKBONE).state_dict(), path)
        return {"backbone_weights": str(path)}

    def detector(self) -> Path:
        """YOLOv5n: the sample's, or an untrained `u` model."""
        if self.samples:
            return self.samples / "weights/yolov5n.pt"
        import torch

        from posecast.pipeline.vision.yolo import import_ultralytics

        model = import_ultralytics().nn.tasks.DetectionModel("yolov5n.yaml", verbose=False)
        model.names[0] = "person"
        torch.save({"model": model}, self.work / "detector.pt")
        return self.work / "detector.pt"

    def stored(self, stage: str, dataset: str = "ntu", name: str = "default") -> dict[str, dict[str, np.ndarray]]:
        manifest = Manifest.open(self.cache, dataset, name)
        shards = [read_shard(manifest.path(stage, shard)) for shard in manifest.stages[stage]["shards"]]
        return {clip: record.arrays for shard in shards for clip, record in shard.records.items()}

    def forget(self, stage: str, dataset: str = "ntu", name: str = "default") -> None:
        for folder in (self.cache / dataset / name).glob(f"{stage}-*"):
            shutil.rmtree(folder)


def write_many_clips(source: Path, path: Path, names: list[str], suffix: str = ".skeleton") -> None:
    """An archive of `source`'s members over and over under `names`. They are copied without being inflated."""
    with zipfile.ZipFile(source) as old, source.open("rb") as raw, zipfile.ZipFile(path, "w") as new:
        members = []
        for info in (info for info in old.infolist() if info.filename.endswith(suffix)):
            raw.seek(info.header_offset + 26)  # the lengths of its name and of its extra field
            raw.seek(sum(struct.unpack("<HH", raw.read(4))), os.SEEK_CUR)
            members.append((info, raw.read(info.compress_size)))
        for name, (original, packed) in zip(names, cycle(members)):
            info = copy(original)
            info.filename, info.header_offset, info.flag_bits, info.extra = name + suffix, new.fp.tell(), 0, b""
            new.fp.write(info.FileHeader() + packed)
            new.filelist.append(info)
        new.start_dir = new.fp.tell()


def clip_names(count: int) -> list[str]:
    """Names as NTU has them: 360 clips for each of 10 performers in a setup, over all 106 performers."""
    takes = product(range(1, 1000), range(10), (1, 2, 3), (1, 2), range(1, 61))
    names = (f"S{s:03d}C{c:03d}P{(10 * (s - 1) + p) % 106 + 1:03d}R{r:03d}A{a:03d}" for s, p, c, r, a in takes)
    return list(islice((name for name in names if ntu.place(name).shard), count))
