"""Capturing an optimiser step as a CUDA graph and replaying it, which saves launching each kernel."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from posecast.train.data.batches import Batch

WARM_UP_STEPS = 3  # before a capture, so that the libraries and Adam have allocated what they keep


class GraphedStep:
    """`step` takes a batch and returns its loss. Only batches of `batch_size` are replayed."""

    def __init__(
        self, step: Callable[[Batch], Tensor], optimiser: torch.optim.Optimizer, batch_size: int | None
    ) -> None:
        self._step, self._optimiser, self._batch_size = step, optimiser, batch_size
        self._rate = torch.zeros((), device="cuda")
        self._warm_steps = 0
        self._captured: tuple[torch.cuda.CUDAGraph, Batch, Tensor] | None = None
        warnings.filterwarnings("ignore", ".*capturable=True")  # Adam warns of the steps that are not captured

    def __call__(self, batch: Batch, learning_rate: float) -> Tensor:
        """Take one optimiser step and return the loss. The next step may overwrite the returned tensor."""
        for group in self._optimiser.param_groups:
            group["lr"] = self._rate.fill_(learning_rate)
        if len(batch[0]) != self._batch_size:  # the shorter last batch of an epoch
            if torch.cuda.mem_get_info()[0] < torch.cuda.memory_reserved():  # no room beside the graph's own memory
                self._captured = None
            return self._step(batch)
        return self._warm_up(batch) if self._warm_steps < WARM_UP_STEPS else self._replay(batch)

    def _warm_up(self, batch: Batch) -> Tensor:
        """Take a real step on a stream of its own, as a capture needs."""
        self._warm_steps += 1
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            loss = self._step(batch)
        main.wait_stream(side)
        return loss

    def _replay(self, batch: Batch) -> Tensor:
        if self._captured is None:
            self._optimiser.zero_grad()
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                self._captured = graph, batch, self._step(batch)
        graph, inputs, loss = self._captured
        for captured, new in zip(inputs, batch, strict=True):
            if captured is not None and new is not None:
                captured.copy_(new)
        graph.replay()
        return loss
