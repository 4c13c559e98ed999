"""Batches of windows, gathered by index from frames that lie on the device."""

import math
from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from posecast.cache import Windows
from posecast.cache.rows import Rows
from posecast.core.arrays import Array
from posecast.core.errors import PosecastError

from .settings import TrainSettings

Batch = tuple[Tensor, Tensor | None]  # poses (batch, frames, joints, 3), and image vectors


class Batches:
    """Holds the frames, then the image vectors, on `device` if they fit in `room` bytes; else maps them."""

    def __init__(self, windows: Windows, device: torch.device, room: int) -> None:
        self.windows, self.device = windows, device
        length = windows.window.observed + windows.window.future
        self._poses = _Gatherer(windows.positions, windows.index["row"], length, device, room)
        self.held = self._poses.held  # bytes
        self._images: _Gatherer | None = None
        self._room = room

    def with_images(self, settings: TrainSettings) -> Self:
        """These frames, and the images that a run with `settings` takes, if any."""
        both, index = copy(self), self.windows.index
        both._images, both.held = None, self._poses.held
        if settings.takes_images:
            rows = index["feature_row"]
            rows = rows[of_other_clips(index["clip"], settings.seed)] if settings.control else rows
            both._images = _Gatherer(self.windows.features, rows, 1, self.device, self._room - both.held)
            both.held += both._images.held
        return both

    def __len__(self) -> int:
        return len(self.windows)

    def poses(self, numbers: Tensor) -> Tensor:
        """`numbers` are on the host, and nothing here waits for the device."""
        return self.centre(self.recorded(numbers))

    def recorded(self, numbers: Tensor, times: Tensor | None = None) -> Tensor:
        """Not centred. `times` (windows, frames) count from each window's first frame, and may lie between frames."""
        if times is None:
            return self._poses.take(numbers)
        before, after = (self._poses.take(numbers, whole.long()) for whole in (times.floor(), times.ceil()))
        return before.lerp_(after, self.upload(times - times.floor())[:, :, None, None])

    def centre(self, poses: Tensor) -> Tensor:
        return self.windows.skeleton.centre(poses, self.windows.window.observed - 1)

    def images(self, numbers: Tensor) -> Tensor | None:
        return self._images.take(numbers)[:, 0].float() if self._images else None

    def gather(self, numbers: Tensor) -> Batch:
        return self.poses(numbers), self.images(numbers)

    def spaced(self, most: int) -> Tensor:
        """The numbers of at most that many windows, evenly spaced."""
        return torch.arange(0, len(self), math.ceil(len(self) / most))

    def upload(self, tensor: Tensor) -> Tensor:
        return _upload(tensor, self.device)

    def in_order(self, size: int, numbers: Tensor | None = None) -> Iterator[Batch]:
        """All windows, or those in `numbers`."""
        numbers = torch.arange(len(self)) if numbers is None else numbers
        return map(self.gather, numbers.split(size) if len(numbers) else ())


def of_other_clips(clips: Array, seed: int) -> Array:
    """For each window, a random one of another clip: always the same clip for the windows of one."""
    first, counts = np.unique(clips, return_index=True, return_counts=True)[1:]
    if len(first) < 2:
        raise PosecastError("--control shuffled-images needs two clips with images in each split")
    random = np.random.default_rng(seed)
    ring, donors = random.permutation(len(first)), np.empty(len(first), int)
    donors[ring] = np.roll(ring, 1)
    return first[donors[clips]] + random.integers(counts[donors[clips]])


class _Gatherer:
    def __init__(self, rows: Rows, first: Array, count: int, device: torch.device, room: int) -> None:
        self.rows, self.count, self.device = rows, count, device
        self.held = rows.nbytes if rows.nbytes <= room else 0
        self.first = torch.from_numpy(first.copy())
        if self.held:
            self.data = torch.empty(rows.shape, dtype=getattr(torch, rows.dtype.name), device=device)
            for start, piece in rows.pieces():
                self.data[start : start + len(piece)] = torch.from_numpy(piece)

    def take(self, numbers: Tensor, offsets: Tensor | None = None) -> Tensor:
        """`count` rows from the first of each of `numbers`, or the rows at `offsets` (numbers, count) from it."""
        first = self.first[numbers]
        if not self.held:
            taken = self.rows.take(first.numpy(), self.count, None if offsets is None else offsets.numpy())
            return _upload(torch.from_numpy(taken), self.device)
        rows = _upload(first[:, None] + (torch.arange(self.count) if offsets is None else offsets), self.device)
        return self.data.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _upload(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
