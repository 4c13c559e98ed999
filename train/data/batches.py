"""Batches of windows, gathered by index from frames that lie on the device."""

import math
from collections.abc import Iterator
from copy import copy
from typing import Self

import torch
from torch import Tensor

from posecast.cache import Windows
from posecast.cache.rows import Rows
from posecast.core.arrays import Array
from posecast.train.run import Run

from .shuffled_images import of_other_clips

Batch = tuple[Tensor, Tensor | None]  # poses (batch, frames, joints, 3), and image vectors
INFERENCE_BATCH = {"cpu": 64, "cuda": 1024}  # on a CPU, small enough for the activations to stay in cache
MAX_COORDINATES = 1 << 22  # in an inference batch, so that long windows take no more memory


class Batches:
    """Poses, then image features, are held on `device` if they fit in `room` bytes, and otherwise memory-mapped.

    `numbers` are window indices on the CPU. No method synchronises with the GPU.
    """

    def __init__(self, windows: Windows, device: torch.device, room: int) -> None:
        self.windows, self.device, self._room = windows, device, room
        self._poses = _Table(windows.positions, windows.index["row"], windows.window.length, device, room)
        self._images: _Table | None = None
        coordinates = 3 * windows.window.length * len(windows.skeleton.joints)
        self.inference_batch = max(min(INFERENCE_BATCH[device.type], MAX_COORDINATES // coordinates), 1)

    def __len__(self) -> int:
        return len(self.windows)

    def with_images(self, run: Run | None) -> Self:
        """Return batches that also hold the image features that `run` trains on, or `self` if it takes no images."""
        if not run or not run.image_size:
            return self
        both, index = copy(self), self.windows.index
        index = index[of_other_clips(index["clip"], run.settings.seed)] if run.settings.control else index
        room = self._room - self.windows.positions.nbytes
        both._images = _Table(self.windows.features, index["feature_row"], 1, self.device, room)
        return both

    def gather(self, numbers: Tensor) -> Batch:
        return self.centre(self.recorded(numbers)), self.images(numbers)

    def recorded(self, numbers: Tensor, times: Tensor | None = None) -> Tensor:
        """Return uncentred poses. `times` (windows, frames) are fractional frames from each window's start."""
        if times is None:
            return self._poses.take(numbers)
        before, after = (self._poses.take(numbers, whole.long()) for whole in (times.floor(), times.ceil()))
        return before.lerp_(after, upload(times - times.floor(), self.device)[:, :, None, None])

    def centre(self, poses: Tensor) -> Tensor:
        return self.windows.skeleton.centre(poses, self.windows.window.observed - 1)

    def images(self, numbers: Tensor) -> Tensor | None:
        return self._images.take(numbers)[:, 0].float() if self._images else None

    def sample(self, most: int) -> Iterator[Tensor]:
        """Yield the poses of at most `most` windows, evenly spaced, in batches."""
        spaced = torch.arange(0, len(self), math.ceil(len(self) / most))
        return (self.gather(numbers)[0] for numbers in spaced.split(self.inference_batch))


class _Table:
    def __init__(self, rows: Rows, first: Array, count: int, device: torch.device, room: int) -> None:
        self.rows, self.first, self.count, self.device = rows, torch.from_numpy(first.copy()), count, device
        self.held: Tensor | None = None
        if rows.nbytes <= room:
            self.held = torch.empty(rows.shape, dtype=getattr(torch, rows.dtype.name), device=device)
            for start, piece in rows.pieces():
                self.held[start : start + len(piece)] = torch.from_numpy(piece)

    def take(self, numbers: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Return, for each window in `numbers`, `count` rows from its start, or the rows at `offsets` from there."""
        first = self.first[numbers]
        if self.held is None:
            taken = self.rows.take(first.numpy(), self.count, None if offsets is None else offsets.numpy())
            return upload(torch.from_numpy(taken), self.device)
        rows = upload(first[:, None] + (torch.arange(self.count) if offsets is None else offsets), self.device)
        return self.held.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
