"""Trying a user's own model before it trains, and exporting it, so that its run works without its source."""

import contextlib
import io
import logging

import torch
from torch import Tensor

from posecast.cache import Windows
from posecast.core.errors import SettingsError
from posecast.core.onnx import open_session

from .data.batches import Batches
from .models.model import Model
from .network import Network
from .run import Run
from .storage.export import Uncentred, export_network
from .storage.onnx_graph import ARCHITECTURE, with_weights

log = logging.getLogger(__name__)

TRIAL_BATCH = 5  # differs from the export's batch size of 2 and from the 3 coordinates, to expose shape errors
TOLERANCE = 1e-3  # the largest relative difference between the torch and ONNX forecasts


def check_own_model(run: Run, model: type[Model], training: Windows) -> dict[str, bytes]:
    """Return the files that the run needs for a user's model. Refuse a model that cannot train or export to ONNX."""
    batches = Batches(training, torch.device("cpu"), room=0).with_images(run)
    poses, image = batches.gather(torch.linspace(0, len(training) - 1, TRIAL_BATCH).long())
    network = Network(run, model, for_training=True)
    if not any(weights.requires_grad for weights in network.parameters()):
        raise SettingsError(f"{model.name} has no parameters, so there is nothing to train")
    loss = network(poses, image)[0]
    if not loss.requires_grad or not loss.isfinite():
        fault = "is not finite" if loss.requires_grad else "does not depend on its parameters"
        raise SettingsError(f"the loss of {model.name} {fault} on the first windows, so it cannot be trained")
    if (run / ARCHITECTURE).exists() and run.progress().step:
        return {}
    log.info("exporting %s to ONNX, so that the run works without its source", model.name)
    try:
        with contextlib.redirect_stderr(io.StringIO()), torch.no_grad():  # torch prints the graph that failed
            graph = export_network(network.eval(), run, optimize=False)  # optimising would fold the weights away
            _compare(graph, Network(run, model, for_training=True).eval(), run, poses[:, : run.observed], image)
    except Exception as error:  # the exporter, onnxruntime and the user's code raise anything
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise SettingsError(
            f"{model.name} cannot be exported to ONNX, which scoring and forecasting need: "
            f"{(str(cause).strip() or repr(cause)).splitlines()[0]}. Its forward must use torch operations alone, "
            "for any batch size, with no branch on a tensor's values"
        ) from error
    return {ARCHITECTURE: graph}


def _compare(graph: bytes, network: Network, run: Run, observed: Tensor, image: Tensor | None) -> None:
    """Check that the ONNX `graph` matches `network`, a second instance, once both get the same new weights."""
    for weights in network.parameters():
        weights.add_(0.01 * torch.randn_like(weights))
    arrays = {name: tensor.contiguous().numpy() for name, tensor in network.state_dict().items()}
    session, module = open_session(with_weights(graph, arrays), run / ARCHITECTURE, 1), Uncentred(network, run)
    for size in (TRIAL_BATCH, 1):
        inputs = {"observed": observed[:size]} | ({} if image is None else {"features": image[:size]})
        expected = module(**inputs)
        found = torch.from_numpy(session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})[0])
        is_random = not expected.equal(module(**inputs))
        if found.shape != expected.shape or (not is_random and (found - expected).norm() > TOLERANCE * expected.norm()):
            raise ValueError("the ONNX and torch forecasts differ; register any random tensor as a buffer")
