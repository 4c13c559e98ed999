"""Running a converted network on CPU cores.

Each runtime is used where it is the faster: OpenVINO for bfloat16, and onnxruntime for float32.
"""

import sys
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.core.onnx import open_session

MIN_CONTRAST = 10  # an image whose bytes have a lower standard deviation runs in float32


class OnnxNetwork:
    """A network that takes `streams` images at a time from as many threads, on `threads` cores in all."""

    def __init__(self, onnx: bytes, path: Path, threads: int, streams: int) -> None:
        self._session = open_session(onnx, path, threads // streams)
        _, height, width, _ = self._session.get_inputs()[0].shape
        self.size = (width, height)
        self.weights_sha256 = self._session.get_modelmeta().custom_metadata_map["weights_sha256"]

    def __call__(self, images: Iterable[Array]) -> Array:
        return self._session.run(None, {"images": np.stack([*images])})[0]


class MixedPrecisionNetwork:
    """An ONNX network run by OpenVINO. Only the default backbone uses it, as its mixed-precision accuracy is tested.

    It uses bfloat16 where 8 bits of precision are enough: after the first residual block, and for images that are not
    nearly flat.
    """

    def __init__(self, onnx: bytes, path: Path, threads: int, streams: int) -> None:
        openvino = _import_openvino()
        core = openvino.Core()
        try:
            model = core.read_model(onnx)
        except RuntimeError as error:
            raise PosecastError(f"{path} cannot be loaded ({error})") from error
        _, height, width, _ = model.input().shape
        self.size, self.weights_sha256 = (width, height), model.get_rt_info(["framework", "weights_sha256"]).astype(str)
        parts = _split_after_first_block(openvino, model)
        # Pinned threads would land on the same cores as those of other jobs on the node.
        config = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
        config["ENABLE_HYPER_THREADING"] = True

        @cache
        def compiled(part: int, precision: str) -> Any:
            return core.compile_model(parts[part], "CPU", config | {"INFERENCE_PRECISION_HINT": precision})

        self._compiled, self._requests = compiled, threading.local()
        for step in self._steps(has_contrast=True):
            compiled(*step)

    def __call__(self, images: Iterable[Array]) -> Array:
        values, requests = np.stack([*images]), vars(self._requests).setdefault("own", {})
        for step in self._steps(has_contrast=values[:, ::8, ::8].std(axis=(1, 2)).max() >= MIN_CONTRAST):
            if step not in requests:
                requests[step] = self._compiled(*step).create_infer_request()
            values = requests[step].infer(values, share_inputs=True, share_outputs=True)[0]
        return values.copy()

    def _steps(self, has_contrast: bool) -> list[tuple[int, str]]:
        """Return the parts to run in turn, each with its precision."""
        return [(0, "f32"), (1, "bf16" if has_contrast else "f32")]


def _split_after_first_block(openvino: Any, model: Any) -> tuple[Any, Any]:
    sums = (node for node in model.get_ordered_ops() if node.get_type_name() == "Add")
    # A residual sum adds two feature maps; the other sums add a bias, which is 1 x 1.
    cut = next(node for node in sums if all(term.get_shape()[2] > 1 for term in node.inputs())).output(0)
    entry = openvino.opset13.parameter(cut.shape, np.float32)
    for reader in cut.get_target_inputs():
        reader.replace_source_output(entry.output(0))
    return openvino.Model([cut], model.get_parameters()), openvino.Model(model.get_results(), [entry])


def _import_openvino() -> Any:
    """Import OpenVINO with its telemetry package hidden, as the import would otherwise send a usage report."""
    hidden: Any = None
    sys.modules.setdefault("openvino_telemetry", hidden)
    import openvino  # type: ignore[import-untyped, unused-ignore]

    return openvino
