"""Reading a run's files, and building small models."""

import json

import safetensors.torch
import torch

from posecast.pipeline.datasets import kinect
from posecast.train.models import model_class
from posecast.train.settings import TrainSettings


def weights(folder, name="checkpoint"):
    return safetensors.torch.load_file(folder / f"{name}.safetensors")


def history(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


GATED = ["traj-gcn", "msr-gcn", "tim", "irb"]


def build(model, image_size=1536, **settings):
    torch.manual_seed(0)
    chosen = TrainSettings(**{"model": model, "observed": 12, "future": 30} | settings)
    return model_class(model)(chosen, kinect.kept(), image_size)
