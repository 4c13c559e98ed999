"""Converting a run's network from torch to ONNX."""

import json
from typing import Any

import torch
from torch import Tensor, nn

from posecast.core.errors import PosecastError
from posecast.core.onnx import export_onnx
from posecast.train.network import Network, load_network
from posecast.train.run import Run

MAX_BYTES = 2_000_000_000  # protobuf's limit for one file


class Uncentred(nn.Module):
    """This wrapper forecasts from uncentred poses, in the caller's coordinates. Its weights keep their stored names."""

    def __init__(self, network: Network, run: Run) -> None:
        super().__init__()
        self.model, self._predict, self._skeleton = network.model, network.predict, run.skeleton

    def forward(self, observed: Tensor, features: Tensor | None = None) -> Tensor:
        if self._skeleton.root is None:
            return self._predict(observed, features)
        origin = self._skeleton.origin(observed, -1)
        return self._predict(observed - origin, features) + origin


def export_run(run: Run) -> bytes:
    return export_network(load_network(run), run)


def export_network(network: Network, run: Run, **options: Any) -> bytes:
    """Return a graph for any batch size. Its metadata name the joints, the units, the up axis and the frame rate."""
    if sum(weights.nbytes for weights in network.parameters()) > MAX_BYTES:
        raise PosecastError(f"{run} has over 2 GB of weights, which one ONNX file cannot hold")
    inputs = {"observed": torch.zeros(2, run.observed, len(run.skeleton.joints), 3)}
    metadata = {"joints": json.dumps(run.skeleton.joints), "units": "mm", "fps": str(run.fps), "up": run.up or ""}
    if run.uses_images:
        inputs["features"], metadata["encoder"] = torch.zeros(2, run.image_size), json.dumps(run.encoder)
    batched = [{0: "batch"}] * len(inputs)
    module = Uncentred(network, run).eval()
    return export_onnx(module, inputs, metadata, output_names=["future"], dynamic_shapes=batched, **options)
