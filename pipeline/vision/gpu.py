"""Feeding a network on a GPU from many threads.

Each thread fills a pinned buffer of its own while the device works on another's. The network runs in float16
as one CUDA graph, so launching it holds the GIL for microseconds and leaves the cores to the decoders.
"""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...cache.shard import Array

BATCH, WARM_UP_RUNS = 16, 3


class Feeder:
    def __init__(self, module: Any, device: str) -> None:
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
        """The outputs for at most `BATCH` images."""
        if not vars(self._buffers):
            self._buffers.pair = [torch.empty_like(t, device="cpu").pin_memory() for t in (self._input, self._output)]
        inputs, outputs = self._buffers.pair
        count = 0
        for count, image in enumerate(images, 1):
            inputs.numpy()[count - 1] = image
        for half in (True, False):  # a few backbones overflow float16
            done = torch.cuda.Event(blocking=True)  # the wait then leaves its core free
            with self._lock, torch.cuda.stream(self._stream):
                self._input.copy_(inputs, non_blocking=True)
                if half:
                    self._graph.replay()
                outputs.copy_(self._output if half else self._forward(half), non_blocking=True)
                done.record()
            done.synchronize()
            if np.isfinite(result := outputs.numpy()[:count].copy()).all():
                break
        return result

    def _forward(self, half: bool) -> Tensor:
        with torch.no_grad(), torch.autocast("cuda", torch.float16, enabled=half, cache_enabled=False):
            return self._module(self._input).float().contiguous()
