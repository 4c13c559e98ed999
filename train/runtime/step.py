"""One optimiser step. On a GPU it is captured as a CUDA graph and replayed, and never waits for the device."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .batches import Batch
from .models.model import Model
from .runtime.distributed import ALONE, Team
from .settings import TrainSettings

WARM_UP_STEPS = 3  # before a capture, so that the libraries and Adam have allocated what they keep


class Step:
    def __init__(self, model: Model, settings: TrainSettings, device: torch.device, team: Team = ALONE) -> None:
        self.model, self._batch_size = model, settings.batch_size
        self._graphed = device.type == "cuda" and team.size == 1
        rate = torch.tensor(settings.learning_rate, device=device) if self._graphed else settings.learning_rate
        groups: list[dict[str, Any]] = [{"params": list(model.parameters())}]
        if model.decoupled_decay:
            matrices = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
            others = [weights for weights in model.parameters() if all(weights is not m for m in matrices)]
            groups = [{"params": matrices, "decoupled_weight_decay": True}, {"params": others, "weight_decay": 0}]
        self.optimiser = torch.optim.Adam(
            groups, rate, weight_decay=settings.weight_decay, fused=True, capturable=self._graphed
        )
        warnings.filterwarnings("ignore", ".*capturable=True")  # it warns of the steps that are not captured
        self._loss: Callable[..., Tensor] = _Loss(model)
        if team.size > 1:
            self._loss = nn.parallel.DistributedDataParallel(self._loss)
        self._warm_steps = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._output: Any = None

    def __call__(self, batch: Batch, rate: float, weight: float = 1.0) -> Tensor:
        """The loss times `weight`, on the device, good until the next step."""
        for group in self.optimiser.param_groups:
            group["lr"] = group["lr"].fill_(rate) if self._graphed else rate
        if not self._graphed:
            return self._take(batch, weight)
        if len(batch[0]) != self._batch_size:  # an epoch's last
            if torch.cuda.mem_get_info()[0] < torch.cuda.memory_reserved():  # no room beside the graph's own memory
                self._graph = self._output = None
            return self._take(batch)
        return self._warm_up(batch) if self._warm_steps < WARM_UP_STEPS else self._replay(batch)

    def _take(self, batch: Batch, weight: float = 1.0) -> Tensor:
        self.optimiser.zero_grad()
        loss = self._loss(*batch) * weight
        (loss / self.model.loss_unit_mm).backward()
        if self.model.clip_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.model.clip_norm, foreach=True)
        self.optimiser.step()
        return loss.detach()

    def _warm_up(self, batch: Batch) -> Tensor:
        """A real step, on a stream of its own as a capture needs."""
        self._warm_steps += 1
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            loss = self._take(batch)
        main.wait_stream(side)
        return loss

    def _replay(self, batch: Batch) -> Tensor:
        if self._graph is None:
            self._graph, self._inputs = torch.cuda.CUDAGraph(), batch
            self.optimiser.zero_grad()
            with torch.cuda.graph(self._graph):
                self._output = self._take(batch)
        for captured, new in zip(self._inputs, batch, strict=True):
            if captured is not None and new is not None:
                captured.copy_(new)
        self._graph.replay()
        return self._output


class _Loss(nn.Module):
    """DDP follows only what goes through `forward`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, poses: Tensor, images: Tensor | None) -> Tensor:
        return self.model.loss(poses, images)[0]
