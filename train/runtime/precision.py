"""Choosing the fastest way to run a model on this hardware. None of it changes what a model computes."""

import torch

from posecast.core.errors import SettingsError
from posecast.train.models.layers.gate import ImageGate
from posecast.train.models.layers.graph import Block, Layer
from posecast.train.models.model import Model
from posecast.train.settings import PRECISIONS

from .memory import keep_freed_memory

# Below this many activations in a pass over the data, loading the compiled kernels takes longer than they save.
MIN_ACTIVATIONS = 100_000_000


def accelerate(model: Model, device: torch.device, windows: int, precision: str = "auto") -> str:
    """Set `model` up for passes over that many windows, and say how. Its weights stay float32.

    Only the GCNs' residual blocks and the image gate multiply in bfloat16. It resolves 4 mm at 1 m, which is too
    coarse for positions, cosine coefficients and the loss.
    """
    if precision not in PRECISIONS:
        raise SettingsError(f"--precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16(device) else "float32"
    inner = [module for module in model.modules() if isinstance(module, Block | ImageGate)]
    precision = precision if inner else "float32"
    for module in inner if precision == "bfloat16" else ():
        # Cached casts would outlive a CUDA graph's capture.
        lowered = torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
        module.forward = lowered(module.forward)  # type: ignore[method-assign]
    if device.type == "cpu":
        keep_freed_memory()
    layers = [module for module in model.modules() if isinstance(module, Layer)]
    if device.type != "cpu" or windows * sum(layer.size for layer in layers) < MIN_ACTIVATIONS:
        return precision
    for layer in layers:
        layer.fused = True
    return f"{precision}, compiled layers"


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()
