"""The processes that torchrun starts for one run. Without it, the team is this process alone."""

import atexit
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from posecast.core.devices import resolve_device


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes."""
        return self.rank == 0

    def share(self, numbers: Tensor) -> Tensor:
        """This process's part. The parts are disjoint and unpadded, so some are one longer."""
        return numbers.tensor_split(self.size)[self.rank]

    def sum(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            tensor = tensor.clone()
            distributed.all_reduce(tensor)
        return tensor

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether some process has it set. This goes between hosts, so no GPU waits."""
        return self.sum(torch.tensor(flags, dtype=torch.int32)).bool().tolist() if self.size > 1 else list(flags)

    def wait(self) -> None:
        """Until every process has come this far."""
        self.any(False)

    def share_statistics(self, model: nn.Module) -> None:
        """Give all the leader's batch norm averages, which are the ones saved."""
        for buffer in model.buffers() if self.size > 1 else ():
            distributed.broadcast(buffer, 0)


ALONE = Team()


@contextmanager
def join_team(device: str) -> Iterator[tuple[Team, torch.device]]:
    """The team, and this process's device for --device. Only the leader logs its progress."""
    size, gpus = int(os.environ.get("WORLD_SIZE", 1)), torch.cuda.device_count() if torch.cuda.is_available() else 0
    launched = size > 1 and "LOCAL_RANK" in os.environ
    device = resolve_device(device, gpus)
    if device == "cuda" and launched:
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}", gpus)
    on = torch.device(device)
    with ExitStack() as stack:
        if on.type == "cuda":
            stack.enter_context(torch.cuda.device(on))
        if launched and not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if on.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        team = Team(distributed.get_rank(), size) if launched else ALONE
        if not team.leads:
            logging.getLogger("posecast").setLevel(logging.ERROR)
        yield team, on
