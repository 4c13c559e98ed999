"""Running a converted network on CPU cores with OpenVINO."""

import sys
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from posecast.core.arrays import Array


class CpuNetwork:
    """An ONNX network that takes `streams` images at a time from as many threads, on `threads` cores in all.

    With `mixed_precision`, a processor that has bfloat16 uses it after the network's first residual block. Before
    that, 8 bits of precision would lose the contrast of dark images.
    """

    def __init__(self, onnx: bytes, threads: int, streams: int, mixed_precision: bool) -> None:
        openvino = _import_openvino()
        core = openvino.Core()
        model = core.read_model(onnx)
        _, height, width, _ = model.input().shape
        self.size, self.weights_sha256 = (width, height), model.get_rt_info(["framework", "weights_sha256"]).astype(str)
        parts = {"f32": model}
        if mixed_precision and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            parts["f32"], parts["bf16"] = _split_after_first_block(openvino, model)
        # Pinned threads would land on the same cores as those of other jobs on the node.
        config = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
        config["ENABLE_HYPER_THREADING"] = True
        self._parts = [
            core.compile_model(part, "CPU", config | {"INFERENCE_PRECISION_HINT": precision})
            for precision, part in parts.items()
        ]
        self._own = threading.local()

    def __call__(self, images: Iterable[Array]) -> Array:
        if not vars(self._own):
            self._own.requests = [part.create_infer_request() for part in self._parts]
        values = np.stack([*images])
        for request in self._own.requests:
            values = request.infer(values, share_inputs=True, share_outputs=True)[0]
        return values.copy()


def _split_after_first_block(openvino: Any, model: Any) -> tuple[Any, Any]:
    sums = (node for node in model.get_ordered_ops() if node.get_type_name() == "Add")
    cut = next(node for node in sums if node.input(0).get_shape() == node.input(1).get_shape()).output(0)
    entry = openvino.opset13.parameter(cut.shape, np.float32)
    for reader in cut.get_target_inputs():
        reader.replace_source_output(entry.output(0))
    return openvino.Model([cut], model.get_parameters()), openvino.Model(model.get_results(), [entry])


def _import_openvino() -> Any:
    """Importing it sends a usage report, unless its optional package for that cannot be imported."""
    hidden: Any = None
    sys.modules.setdefault("openvino_telemetry", hidden)
    import openvino

    return openvino
