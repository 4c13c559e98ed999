"""Feeding a network on a GPU from many threads.

Each thread fills and uploads a pinned buffer of its own while the device works on another's. The device also
resizes the crops, which would take the cores a quarter of their time. The network runs in float16 as one CUDA
graph, so launching it holds the GIL for microseconds and leaves the cores to the decoders.
"""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from posecast.core.arrays import Array

BATCH, WARM_UP_RUNS = 16, 3
MAX_CROP_PX = 1200  # larger crops would pin too much memory, and are resized beforehand


def fit(images: Tensor, height: int, width: int) -> Tensor:
    """Resize (batch, rows, columns, 3) bytes, to within a grey level of `images.resize`."""
    if images.shape[1:3] == (height, width):
        return images
    planes = images.permute(0, 3, 1, 2).float()
    small = torch.nn.functional.interpolate(planes, (height, width), mode="bilinear", antialias=True)
    return small.round().byte().permute(0, 2, 3, 1)


class GpuNetwork:
    def __init__(self, module: Any, device: str) -> None:
        self.size, self.weights_sha256 = module.size, module.weights_sha256
        width, height = module.size
        self._module = module.eval().to(device, memory_format=torch.channels_last)
        self._input = torch.zeros(BATCH, height, width, 3, dtype=torch.uint8, device=device)
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._lock, self._buffers = threading.Lock(), threading.local()
        torch.cuda.synchronize(device)
        with torch.cuda.stream(self._stream):
            for _ in range(WARM_UP_RUNS):
                self._forward(half=True)
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._output = self._forward(half=True)

    def __call__(self, images: Iterable[Array]) -> Array:
        """Return the outputs for at most `BATCH` images of one shape."""
        own, count = self._buffers, 0
        for count, image in enumerate(images, 1):
            if not vars(own) or own.inputs.shape[1:] != image.shape:
                own.inputs = torch.empty(BATCH, *image.shape, dtype=torch.uint8, pin_memory=True)
                own.outputs = torch.empty(self._output.shape, pin_memory=True)
                own.stream = torch.cuda.Stream(self._input.device)
            own.inputs.numpy()[count - 1] = image
        with torch.cuda.stream(own.stream):
            uploaded = own.inputs[:count].to(self._input.device, non_blocking=True)
        for half in (True, False):  # a few backbones overflow float16
            done = torch.cuda.Event(blocking=True)  # the wait then leaves its core free
            with self._lock, torch.cuda.stream(self._stream):
                self._stream.wait_stream(own.stream)
                self._input[:count] = fit(uploaded, *self._input.shape[1:3])
                if half:
                    self._graph.replay()
                own.outputs.copy_(self._output if half else self._forward(half), non_blocking=True)
                done.record()
            done.synchronize()
            if np.isfinite(result := own.outputs.numpy()[:count].copy()).all():
                break
        return result

    def _forward(self, half: bool) -> Tensor:
        with torch.no_grad(), torch.autocast("cuda", torch.float16, enabled=half, cache_enabled=False):
            return self._module(self._input).float().contiguous()
