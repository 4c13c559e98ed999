"""Reading a run's files, building small models, and writing recordings to train on."""

import json

import made
import numpy as np
import safetensors.torch
import torch

from posecast.pipeline import prepare
from posecast.pipeline.datasets import kinect
from posecast.train.models import MODELS
from posecast.train.models.lookup import model_class
from posecast.train.models.model import DataSpec

GATED = [name for name in MODELS if model_class(name).has_option("iaa")]
SMALL = {"width": 16, "blocks": 1, "batch_size": 8, "device": "cpu", "init": "none"}
SPLITS = {"train": ["s1", "s2"], "val": ["s3"], "test": ["s4"]}


def weights(folder, name="checkpoint"):
    return safetensors.torch.load_file(folder / f"{name}.safetensors")


def history(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def build(name, image_size=1536, observed=12, future=30, skeleton=None, **options):
    """A seeded model with those of `options` that it has. It gets images only if it has a gate or fuses them."""
    torch.manual_seed(0)
    model = model_class(name)
    image_size = image_size if options.get("iaa") or options.get("fuse_images") else 0
    data = DataSpec(skeleton=skeleton or kinect.kept(), observed=observed, future=future, image_size=image_size)
    return model.build(
        data, {key: value for key, value in options.items() if model.has_option(key) and value is not None}
    )


def prepare_people(folder, name="default", splits=SPLITS, up="y", fps=30, subjects=(1, 2, 3, 4), joints=made.JOINTS):
    """Prepare `clips` in folder/shards: five short takes of each subject, each at its own speed."""
    described = made.toml(fps=fps, units="m", up=up, joints=list(joints))
    files = {"clips.toml": described + b"[splits]\n" + made.toml(**splits)}
    for subject, take in ((subject, take) for subject in subjects for take in range(5)):
        poses = made.walk(12, 5 + 4 * take + subject / 2)[:, [made.JOINTS.index(joint) for joint in joints]]
        poses = poses[..., [0, 2, 1]] * np.array([1, -1, 1]) if up == "z" else poses
        files[f"s{subject}_take{take}.csv"] = made.csv_text(poses, joints)
    raw = made.write(folder / f"raw-{name}", files)
    prepare(folder / "shards", "clips", [raw], name=name, observed=4, future=4, jobs=1)
    return folder / "shards"
