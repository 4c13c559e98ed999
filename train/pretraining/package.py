"""Writing trained weights as the run folder that ships, with its radius and its ONNX graph, in half precision."""

import math
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from posecast.cache.provenance import Provenance
from posecast.core.files import write_atomically
from posecast.core.onnx import export_onnx
from posecast.motion.landmarks import LANDMARKS
from posecast.train.models.joint_mixer import JointMixer
from posecast.train.models.rig import FPS, FUTURE, OBSERVED, Rig, make_rig
from posecast.train.pretrained import GRAPH
from posecast.train.progress import Progress
from posecast.train.run import Run
from posecast.train.scoring.radius import Radius
from posecast.train.settings import TrainSettings
from posecast.train.storage.provenance import PROVENANCE, Seen
from posecast.train.storage.tensors import BEST, RADIUS, write_tensors

from .cmu import CREDIT, Motions, cmu_skeleton
from .loop import OPTIONS, examples, forecast

RADIUS_BATCHES, RADIUS_BATCH = 64, 256
# Other people and trackers are less predictable than CMU's. Other datasets' validation splits chose this factor.
RADIUS_WIDENING = 1.25


class Rigged(nn.Module):
    """This wrapper takes a rig's matrices as inputs, so that one graph serves every skeleton and rate."""

    def __init__(self, model: JointMixer) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, observed: Tensor, landmarks: Tensor, anchors: Tensor, upright: Tensor, past: Tensor, ahead: Tensor
    ) -> Tensor:
        return self.model.forecast_with_rig(observed, Rig(landmarks, anchors, upright, past, ahead))


@torch.no_grad()
def write_run(model: JointMixer, settings: TrainSettings, progress: Progress, takes: Path, out: Path) -> None:
    """Write the run folder `out`. The radius is fitted on the held-out subjects in `takes`."""
    for weights in model.parameters():
        weights.copy_(weights.half())
    arrays = {f"model.{name}": tensor.numpy() for name, tensor in model.state_dict().items()}
    arrays |= {f"model.{name}": weights.half().numpy() for name, weights in model.named_parameters()}
    write_tensors(out / BEST, arrays, progress=asdict(progress))
    run = Run(
        folder=out,
        settings=replace(settings, observed=OBSERVED, future=FUTURE),
        options=asdict(OPTIONS),
        future=FUTURE,
        parameters=sum(weights.numel() for weights in model.parameters()),
        dataset="CMU motion capture",
        skeleton=cmu_skeleton().keep(LANDMARKS),
        fps=FPS,
        up="y",
        weights_up="y",
        preparation={},
        fingerprint="pretrained",
    )
    run.save()
    write_atomically(out / PROVENANCE, Seen(Provenance(), Provenance()).to_bytes())
    write_atomically(out / "CREDIT.txt", f"{CREDIT}\n".encode())
    radius = _fit_radius(model, Motions(takes, held_out=True))
    write_tensors(out / RADIUS, {f"radius.pose.{k}": v for k, v in radius._asdict().items()}, weights=run.weights_id)
    write_atomically(out / GRAPH, _halved(_export(model)))


def _fit_radius(model: JointMixer, motions: Motions) -> Radius:
    """Fit the radius on the windows that have every landmark, and drop the followers' levels."""
    torch.manual_seed(0)
    batches = []
    for batch in islice(examples(motions, RADIUS_BATCH), RADIUS_BATCHES):
        parts = batch.poses[:, :OBSERVED], forecast(model, batch), batch.poses[:, OBSERVED:]
        observed, future, truth = (part[batch.scored.all(dim=1)].numpy() for part in parts)
        batches.append((observed, future, truth))
    slopes, levels = Radius.fit(batches)
    return Radius(slopes, levels[..., : len(LANDMARKS)] + math.log(RADIUS_WIDENING))


def _export(model: JointMixer) -> bytes:
    skeleton, observed, future = cmu_skeleton(), OBSERVED + 1, FUTURE + 1  # unlike the model's fixed sizes
    rig = make_rig(skeleton, FPS + 1, "y", observed, future)
    inputs = {"observed": torch.zeros(2, observed, len(skeleton.joints), 3)}
    inputs |= {name: torch.from_numpy(matrix) for name, matrix in rig._asdict().items()}
    batch, frames, joints, horizons = torch.export.dims("batch", "frames", "joints", "horizons")
    shapes = [{0: batch, 1: frames, 2: joints}, {2: joints}, {1: joints}, None, {1: frames}, {0: horizons}]
    return export_onnx(Rigged(model).eval(), inputs, {"credit": CREDIT}, output_names=["future"], dynamic_shapes=shapes)


def _halved(graph: bytes) -> bytes:
    """Store as float16 the matrices that float16 holds exactly. onnxruntime casts them back once, at loading."""
    model, casts = onnx.load_from_string(graph), []
    for tensor in model.graph.initializer:
        array, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if array.dtype == np.float32 and array.ndim == 2 and np.array_equal(array, array.astype(np.float16)):
            tensor.CopyFrom(onnx.numpy_helper.from_array(array.astype(np.float16), f"{name}.half"))
            casts.append(onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    nodes = [*casts, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())
