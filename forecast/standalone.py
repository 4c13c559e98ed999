"""A run as one function from poses to poses, in torch and as ONNX."""

import json
import logging
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.hashing import checksum, fingerprint
from posecast.core.onnx import export_onnx
from posecast.train.models.layers.graph import Norm
from posecast.train.run import Run

log = logging.getLogger(__name__)

MAX_ONNX_BYTES = 2_000_000_000  # protobuf's limit for one file


class Standalone(nn.Module):
    """Observed poses in the caller's coordinates to future ones in the same, both in mm."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run, self.model = run, run.load_model(future=run.future)
        self.stamp = fingerprint(
            [checksum(tensor.numpy()) for tensor in self.model.state_dict().values()], run.future, run.uses_images
        )
        self.eval().requires_grad_(False)

    def forward(self, observed: Tensor, features: Tensor | None = None) -> Tensor:
        if self.run.skeleton.root is None:
            return self.model(observed, features)
        origin = self.run.skeleton.origin(observed, self.model.observed - 1)
        return self.model(observed - origin, features) + origin


def to_onnx(module: Standalone) -> bytes:
    """For any batch size. Its metadata name the joints, the units and the frame rate."""
    run = module.run
    if sum(weights.nbytes for weights in module.parameters()) > MAX_ONNX_BYTES:
        raise PosecastError(f"{run.folder} has over 2 GB of weights, which one ONNX file cannot hold")
    for parent in list(module.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, Norm):
                setattr(parent, name, _FoldedNorm(child))
    inputs = {"observed": torch.zeros(2, module.model.observed, len(run.skeleton.joints), 3)}
    inputs |= {"features": torch.zeros(2, run.image_size)} if run.uses_images else {}
    about = {"joints": json.dumps(run.skeleton.joints), "units": "mm", "fps": str(run.fps)}
    about |= {"encoder": json.dumps(run.encoder)} if run.uses_images else {}
    batched = [{0: "batch"}] * len(inputs)
    return export_onnx(module, inputs, about, output_names=["future"], dynamic_shapes=batched)


def converted(run: Run) -> tuple[bytes, Path]:
    """`to_onnx`, kept in the run's folder under the hash of the weights and of its own bytes."""
    module = Standalone(run)

    def path_for(content: bytes) -> Path:
        marks = (module.stamp, version("posecast"), checksum(np.frombuffer(content, np.uint8)))
        return run.folder / f"forecaster-{fingerprint(*marks)}.onnx"

    kept = list(run.folder.glob(f"forecaster-{'[0-9a-f]' * 16}.onnx"))
    for path in kept:
        with suppress(OSError):
            if path == path_for(content := path.read_bytes()):
                return content, path
    log.info("converting %s for onnxruntime, once", run.folder)
    path = path_for(content := to_onnx(module))
    with suppress(PosecastError, OSError):  # a read-only run only costs converting again
        for outdated in kept:
            outdated.unlink()
        write_atomically(path, content)
    return content, path


class _FoldedNorm(nn.Module):
    """Batch norm at inference: a scale and a shift for each position."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        scale = norm.weight.double() / (norm.running_var.double() + norm.eps).sqrt()
        self.scale = nn.Parameter(scale.float(), requires_grad=False)
        self.shift = nn.Parameter((norm.bias - norm.running_mean * scale).float(), requires_grad=False)

    def forward(self, h: Tensor) -> Tensor:
        return h * self.scale.view(h.shape[1:]) + self.shift.view(h.shape[1:])
