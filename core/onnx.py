"""Exporting a torch module to ONNX, and running it with onnxruntime."""

import logging
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import PosecastError


def open_session(model: bytes, path: Path, threads: int) -> Any:
    """Return an onnxruntime session on the CPU. `path` is where `model` is kept, for the error message."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls, leave the cores to others
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise PosecastError(f"{path} cannot be loaded ({error}): delete it and run again") from error


def export_onnx(module: Any, inputs: Mapping[str, Any], metadata: Mapping[str, str], **options: Any) -> bytes:
    """Return `module` as an ONNX file. `inputs` are example tensors, by name; `options` go to torch's exporter."""
    import torch

    import_onnxruntime()  # before the exporter can import it with telemetry on
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(module, tuple(inputs.values()), input_names=list(inputs), verbose=False, **options)
    assert program is not None
    program.model.metadata_props.update(metadata)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    return bytes(program.model_proto.SerializeToString())


def import_onnxruntime() -> Any:
    """Import onnxruntime with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the only switch that acts before the first telemetry event
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller's program imported it first
    return onnxruntime
