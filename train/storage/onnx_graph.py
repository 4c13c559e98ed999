"""A run as an ONNX graph from observed to future poses. Reading a graph cached in the run's folder needs no torch."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np

from posecast import __version__
from posecast.core.arrays import Arrays
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.hashing import checksum, fingerprint
from posecast.train.run import PRETRAINED, Run

from .tensors import read_tensors

log = logging.getLogger(__name__)

ARCHITECTURE = "architecture.onnx"  # the graph of a user's own model, into which trained weights are inserted


def onnx_graph(run: Run) -> tuple[bytes, Path]:
    """Return the graph of the kept weights, and where it is kept.

    It maps `observed` (batch, observed, joints, 3), and `features` if the run uses images, to `future`. Poses are
    uncentred millimetres. The file's name hashes the weights and the graph, so no stale or damaged file is used.
    """
    identity = fingerprint(run.weights_id, run.observed, run.future, run.uses_images, run.up, __version__)

    def path_for(content: bytes) -> Path:
        return run / f"forecaster-{fingerprint(identity, checksum(np.frombuffer(content, np.uint8)))}.onnx"

    kept = list(run.folder.glob(f"forecaster-{'[0-9a-f]' * 16}.onnx"))
    for path in kept:
        with suppress(OSError):
            if path == path_for(content := path.read_bytes()):
                return content, path
    if run.is_own_model:
        content = own_graph(run, run.weights_path)
    else:
        from .export import export_run

        log.info("converting %s for onnxruntime, once", run)
        content = export_run(run)
    if run.folder != PRETRAINED:  # the pretrained graph depends on the skeleton, and the package stays unchanged
        with suppress(PosecastError, OSError):  # a read-only run is converted again next time
            for outdated in kept:
                outdated.unlink()
            write_atomically(path_for(content), content)
    return content, path_for(content)


def own_graph(run: Run, weights: Path) -> bytes:
    """Return the graph of a user's own model with the weights in this file."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        return with_weights((run / ARCHITECTURE).read_bytes(), read_tensors(weights))
    except (OSError, DecodeError, ValueError) as error:
        raise PosecastError(
            f"{run / ARCHITECTURE} cannot be read ({error}): delete it, and the run's `posecast train` command makes "
            "it again"
        ) from None


def with_weights(architecture: bytes, weights: Arrays) -> bytes:
    import onnx

    model = onnx.load_from_string(architecture)
    if not model.graph.node:
        raise ValueError("the ONNX graph has no nodes")
    for tensor in model.graph.initializer:
        if tensor.external_data:
            raise ValueError("the ONNX graph refers to other files for its weights")
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    return bytes(model.SerializeToString())
