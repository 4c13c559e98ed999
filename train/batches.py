"""Batches of windows, gathered by index from frames that lie on the device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..cache import PosecastError, Windows
from ..cache.rows import Rows
from ..cache.shard import Array
from .settings import TrainSettings

Batch = tuple[Tensor, Tensor | None]  # poses (batch, frames, joints, 3), and image vectors


class Batches:
    """Holds the frames, then the image vectors, on `device` if they fit in `room` bytes; else maps them.

    It gives the images that a run with `settings` takes, if any.
    """

    def __init__(self, windows: Windows, device: torch.device, room: int, settings: TrainSettings | None) -> None:
        self.windows, self.device = windows, device
        length = windows.window.observed + windows.window.future
        self._poses = _Gatherer(windows.positions, windows.index["row"], length, device, room)
        self.held = self._poses.held  # bytes
        self._images = None
        if settings and settings.takes_images:
            rows = windows.index["feature_row"]
            rows = rows[of_other_clips(windows.index["clip"], settings.seed)] if settings.control else rows
            self._images = _Gatherer(windows.features, rows, 1, device, room - self.held)
            self.held += self._images.held

    def __len__(self) -> int:
        return len(self.windows)

    def poses(self, numbers: Tensor) -> Tensor:
        """`numbers` are on the host. Nothing here waits for the device."""
        poses = self._poses.take(numbers)
        if self.windows.skeleton.root:  # in place and for whole poses: broadcasting over joints takes 3 times as long
            origin = self.windows.skeleton.origin(poses, self.windows.window.observed - 1)
            poses -= origin.repeat(1, 1, poses.shape[2], 1)
        return poses

    def gather(self, numbers: Tensor) -> Batch:
        return self.poses(numbers), self._images.take(numbers)[:, 0].float() if self._images else None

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
            self.offsets = torch.arange(count, device=device)
            self.data = torch.empty(rows.shape, dtype=getattr(torch, rows.dtype.name), device=device)
            for start, piece in rows.pieces():
                self.data[start : start + len(piece)] = torch.from_numpy(piece)

    def take(self, numbers: Tensor) -> Tensor:
        first = self.first[numbers]
        if self.held:
            rows = self._upload(first)[:, None] + self.offsets
            return self.data.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        return self._upload(torch.from_numpy(self.rows.take(first.numpy(), self.count)))

    def _upload(self, tensor: Tensor) -> Tensor:
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
