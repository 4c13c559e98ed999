"""Fitting a converted network to this kind of processor.

onnxruntime keeps activations in blocks of channels, but unpacks and packs them again around each
squeeze-and-excitation gate. Scaling the next convolution's weights instead of its input avoids that.
"""

import tempfile
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

BLOCKS = (8, 16)  # channels, with AVX2 and with AVX-512
MAX_WEIGHTS = 120_000  # scaling more than these costs more than it saves


def tune(portable: bytes) -> bytes:
    """A faster network for this machine alone, if one gives the same output; else `portable`."""
    model = onnx.load_from_string(portable)
    pooled = {value.name for value in model.graph.value_info if _sizes(value)[2:] == [1, 1]}
    for node in model.graph.node:
        if node.op_type == "ReduceMean" and node.output[0] in pooled:  # only the pool works on blocks
            node.op_type = "GlobalAveragePool"
            del node.attribute[:], node.input[1:]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # by default it pins a thread to each core, also to those outside a Slurm job
    start = partial(onnxruntime.InferenceSession, sess_options=options, providers=["CPUExecutionProvider"])
    probe = {"images": np.random.default_rng(0).integers(0, 256, _sizes(model.graph.input[0]), np.uint8)}
    (expected,) = start(portable).run(None, probe)
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "blocked.onnx"))
        start(model.SerializeToString())
        blocked = Path(options.optimized_model_filepath).read_bytes()
    options.optimized_model_filepath = ""
    for block in BLOCKS:
        tuned = _gate_weights(onnx.load_from_string(blocked), block).SerializeToString()
        (output,) = start(tuned).run(None, probe)
        if np.abs(output - expected).max() <= 1e-4 * np.abs(expected).max():
            return tuned
    return portable


def _gate_weights(model: onnx.ModelProto, block: int) -> onnx.ModelProto:
    """Conv(pack(unpack(x) * gate), w) becomes Conv(x, w * gate)."""
    graph = model.graph
    makers = {node.output[0]: node for node in graph.node}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        chain = [node]
        while len(chain) < 4 and chain[-1].input and chain[-1].input[0] in makers:
            chain.append(makers[chain[-1].input[0]])
        if [link.op_type for link in chain] == ["Conv", "ReorderInput", "Mul", "ReorderOutput"]:
            weights, name = numpy_helper.to_array(constants[node.input[1]]), node.output[0]
            outputs, inputs = weights.shape[:2]
            if weights.size == outputs * inputs <= MAX_WEIGHTS and not (outputs % block or inputs % block):
                added = {"w": weights.reshape(-1, inputs, block), "column": [1, inputs, 1], "shape": weights.shape}
                graph.initializer.extend(numpy_helper.from_array(np.array(v), f"{name}/{k}") for k, v in added.items())
                nodes += [
                    helper.make_node("Reshape", [chain[2].input[1], f"{name}/column"], [f"{name}/gate"]),
                    helper.make_node("Mul", [f"{name}/w", f"{name}/gate"], [f"{name}/gated"]),
                    helper.make_node("Reshape", [f"{name}/gated", f"{name}/shape"], [f"{name}/weights"]),
                ]
                node.input[:2] = chain[3].input[0], f"{name}/weights"
        nodes.append(node)
    needed, kept = {graph.output[0].name}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(deepcopy(node))
    del graph.node[:]
    graph.node.extend(reversed(kept))
    return model


def _sizes(value: onnx.ValueInfoProto) -> list[int]:
    return [size.dim_value for size in value.type.tensor_type.shape.dim]
