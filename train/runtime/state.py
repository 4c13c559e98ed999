"""All that changes while a run trains: its weights, their moving average, the optimiser's state and its progress."""

import json
import logging
import math
from dataclasses import asdict

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from posecast.core.arrays import Arrays
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.train.data.batches import Batch
from posecast.train.models.model import Model
from posecast.train.network import Network
from posecast.train.progress import METRICS, Progress
from posecast.train.run import Run
from posecast.train.storage.tensors import BEST, CHECKPOINT, read_tensors, write_tensors

from .cuda_graph import GraphedStep
from .distributed import ProcessGroup

log = logging.getLogger(__name__)


class TrainingState:
    """`network` is trained. `ema` is validated and kept; without --average, `ema` is `network`."""

    def __init__(self, run: Run, model: type[Model], group: ProcessGroup, windows: int, precision: str) -> None:
        self.run, self.group, self.progress, settings = run, group, Progress(), run.settings
        networks = [
            Network(run, model, for_training=True).to(group.device) for _ in range(2 if settings.average else 1)
        ]
        ways = [network.model.accelerate(group.device, windows, precision) for network in networks]
        log.info("computing in %s", ways[0])
        self.network, self.ema = networks[0], networks[-1]
        self._pairs = [_averaged(network) for network in (self.ema, self.network)]
        self._best: Arrays = {}
        self._loss_sum = torch.zeros((), device=group.device)  # on the device, since reading it would stall a GPU
        self._replica: nn.Module = self.network
        if group.size > 1:
            self._replica = nn.parallel.DistributedDataParallel(self.network, find_unused_parameters=run.is_own_model)
        is_graphed = group.device.type == "cuda" and group.size == 1 and not run.is_own_model
        self.optimiser = self.network.model.optimiser(settings, capturable=is_graphed)
        self._graphed = GraphedStep(self._descend, self.optimiser, settings.batch_size) if is_graphed else None

    def step(self, batch: Batch, learning_rate: float, weight: float = 1.0) -> None:
        """Take one optimiser step on the loss times `weight`. Nothing here waits for the device."""
        if not self.network.training:
            self.network.train()
        if self._graphed:
            self._loss_sum += self._graphed(batch, learning_rate)
        else:
            for group in self.optimiser.param_groups:
                group["lr"] = learning_rate
            self._loss_sum += self._descend(batch, weight)
        if share := self.run.settings.average:
            get_ema_multi_avg_fn(1 - 1 / (1 + share * self.progress.step))(*self._pairs, None)
        self.progress.step += 1
        self.progress.batch += 1

    def _descend(self, batch: Batch, weight: float = 1.0) -> Tensor:
        model = self.network.model
        self.optimiser.zero_grad()
        loss = self._replica(*batch)[0] * weight
        (loss / model.loss_unit_mm).backward()
        if model.clip_norm:
            nn.utils.clip_grad_norm_(model.parameters(), model.clip_norm, foreach=True)
        self.optimiser.step()
        return loss.detach()

    def evaluated(self) -> Network:
        """Return the network to validate or save, with rank 0's batch norm statistics, and update `progress`."""
        self.progress.loss_sum = self.group.sum(self._loss_sum).item() / self.group.size
        if not math.isfinite(self.progress.loss_sum):
            raise PosecastError("the loss is no longer finite: train a new --out with a lower --learning-rate")
        counters = {name: t for name, t in self.network.state_dict().items() if not t.is_floating_point()}
        self.ema.load_state_dict(counters, strict=False)  # integer buffers are copied, not averaged
        self.group.broadcast(self.ema.buffers())
        return self.ema.eval()

    def keep_as_best(self, val_loss: float) -> None:
        self.progress.best_loss = val_loss
        self._best = {name: array.copy() for name, array in _arrays(self.ema.model.state_dict()).items()}

    def end_epoch(self, val_loss: float) -> None:
        self.progress.end_epoch(val_loss)
        self._loss_sum.zero_()
        if not self.progress.stalls:
            self.keep_as_best(val_loss)
        if (count := self.run.settings.keep_epochs) and self.group.is_main:
            self._write(f"epoch-{self.progress.epoch:05d}.safetensors", model=_arrays(self.ema.model.state_dict()))
            for old in sorted(self.run.folder.glob("epoch-*.safetensors"))[:-count]:
                old.unlink()

    def save(self, seconds: float) -> None:
        """Write the kept weights, the log, and the checkpoint, which only resuming needs.

        The checkpoint goes last, so that the others are never behind it. The very first goes before them, since
        without it they would look like a run whose checkpoint was deleted.
        """
        latest = _arrays(self.evaluated().model.state_dict())
        self.progress.seconds += seconds
        if not self.group.is_main:
            return
        adam = {
            f"{n}.{key}": t for n, state in self.optimiser.state_dict()["state"].items() for key, t in state.items()
        }
        unaveraged = _arrays(self.network.model.state_dict()) if self.run.settings.average else {}
        checkpoint = {"model": latest, "unaveraged": unaveraged, "best": self._best, "adam": _arrays(adam)}
        if is_first := not (self.run / CHECKPOINT).exists():
            self._write(CHECKPOINT, **checkpoint)
        write_atomically(self.run / METRICS, "".join(json.dumps(row) + "\n" for row in self.progress.history).encode())
        self._write(BEST, model=latest if self.progress.keeps_latest(self.run.settings.keep) else self._best)
        if not is_first:
            self._write(CHECKPOINT, **checkpoint)

    def restore(self) -> bool:
        """Load the run's checkpoint, and return whether it has one."""
        path = self.run / CHECKPOINT
        if not path.exists():
            if self.run.progress().step:
                raise PosecastError(f"{path} has gone, so this run cannot go on: fine-tune it with --init {self.run}")
            return False
        self.progress, self._best = self.run.progress(), read_tensors(path, "best.")
        self._loss_sum.fill_(self.progress.loss_sum)
        self.ema.load(path)
        self.network.load(path)
        self.network.load(path, "unaveraged.", optional=("",))
        adam: dict[int, dict[str, Tensor]] = {}
        for key, array in read_tensors(path, "adam.").items():
            number, name = key.split(".")
            adam.setdefault(int(number), {})[name] = torch.from_numpy(array)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": adam})
        return True

    def _write(self, name: str, **parts: Arrays) -> None:
        arrays = {f"{part}.{key}": array for part in parts for key, array in parts[part].items()}
        write_tensors(self.run / name, arrays, progress=asdict(self.progress))


def _averaged(network: Network) -> list[Tensor]:
    """Return the tensors that have a moving average. One that layers share is listed once."""
    tensors = dict.fromkeys(network.state_dict(keep_vars=True).values())
    return [tensor.detach() for tensor in tensors if tensor.is_floating_point()]


def _arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}
