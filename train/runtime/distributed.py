"""The processes that torchrun starts for one run. Without torchrun, the group is this process alone."""

import atexit
import gc
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed

from posecast.core.devices import choose_device

from .threads import Threads


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device  # the device of this process
    rank: int = 0
    size: int = 1
    adjust_threads: Callable[[], None] = lambda: None  # called between batches

    @property
    def is_main(self) -> bool:
        """Rank 0 is the only process that writes."""
        return self.rank == 0

    def share(self, numbers: Tensor) -> Tensor:
        """Return this rank's part of `numbers`. The parts are disjoint and unpadded, so lengths may differ by 1."""
        return numbers.tensor_split(self.size)[self.rank]

    def sum(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(tensor := tensor.clone())
        return tensor

    def any(self, *flags: bool) -> list[bool]:
        """Return, for each flag, whether any rank has it set. The all-reduce is on the CPU, so no GPU waits."""
        return self.sum(torch.tensor(flags, dtype=torch.int32)).bool().tolist()

    def barrier(self) -> None:
        self.any(False)

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor, 0)

    def seed(self, *numbers: int) -> None:
        """Seed this process's generators from `numbers` and its rank."""
        seed = int(np.random.SeedSequence([*numbers, self.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)


@contextmanager
def process_group(device: str) -> Iterator[ProcessGroup]:
    """Yield the group, with this process's device for --device. Only rank 0 logs its progress."""
    size = int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1
    on = torch.device(choose_device(device, int(os.environ["LOCAL_RANK"]) if size > 1 else None))
    with torch.cuda.device(on) if on.type == "cuda" else nullcontext(), closing(Threads()) as threads:
        if size > 1 and not distributed.is_initialized():
            join("cpu:gloo,cuda:nccl" if on.type == "cuda" else "gloo")
        group = ProcessGroup(on, distributed.get_rank() if size > 1 else 0, size, threads.adjust)
        if not group.is_main:
            logging.getLogger("posecast").setLevel(logging.ERROR)
        yield group


def join(backend: str) -> None:
    """Join torchrun's group in such a way that its threads end before Python does.

    A thread that frees a tensor while Python shuts down aborts the process. The threads end only once nothing refers
    to the group, and `torch.distributed.nn`, which every optimiser imports, keeps the group that exists at its import.
    """
    import torch.distributed.nn  # noqa: F401

    distributed.init_process_group(backend)
    atexit.register(distributed.destroy_process_group)
    atexit.register(gc.collect)  # runs first, and frees DDP's reference
