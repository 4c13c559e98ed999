"""Random variations of training windows, for any model."""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from .batches import Batch, Batches
from .models.layers.mirror import body_axes, twins
from .settings import TrainSettings

log = logging.getLogger(__name__)

TURN_DEGREES = 30  # about the vertical, either way
RESIZE = 0.1  # of the whole body
STRETCH = 0.2  # of each bone, alike on both sides
TEMPO = 0.25  # the logarithm of the factor


class Augmenter:
    """Gathers batches with the variations that `settings` name. It draws from torch's generator on the host."""

    def __init__(self, batches: Batches, settings: TrainSettings) -> None:
        self._batches, self._kinds = batches, settings.augmentations
        if not self._kinds:
            return
        skeleton, self._window = batches.windows.skeleton, batches.windows.window
        self._up, self._across = body_axes(
            skeleton, batches.poses(batches.spaced(4096))[:, self._window.observed - 1].cpu()
        )
        log.info("augmenting with %s as the vertical and %s across the body", "xyz"[self._up], "xyz"[self._across])
        self._twins = torch.tensor(twins(skeleton))
        if not skeleton.pairs:  # a left hand would pass for a right one
            self._kinds -= {"mirror"}
        self._bones = torch.eye(len(skeleton.joints))  # from joints to the bones that end in them
        self._bones[*torch.from_numpy(skeleton.bones.T)] = -1
        self._joints = self._bones.inverse()
        # Windows that follow each other lie in one stretch of usable frames.
        index = batches.windows.index
        begins = np.flatnonzero((np.diff(index["frame"], prepend=-2) != 1) | (np.diff(index["clip"], prepend=-1) != 0))
        lengths = np.diff(begins, append=len(index))
        self._before = torch.from_numpy(np.arange(len(index)) - begins.repeat(lengths))
        self._after = torch.from_numpy(lengths.repeat(lengths) - 1) - self._before

    def __call__(self, numbers: Tensor) -> Batch:
        if not self._kinds:
            return self._batches.gather(numbers)
        batches, size = self._batches, len(numbers)
        poses = batches.recorded(numbers, self._times(numbers) if self._kinds & {"tempo", "reverse"} else None)
        mirrored = (torch.rand(size, 1, 1) < 0.5) & ("mirror" in self._kinds)
        joints, axes = map(batches.upload, (self._of_joints(mirrored), self._of_axes(mirrored)))
        by_joint = poses.transpose(1, 2).contiguous()  # one large product for each window, not one for each frame
        varied = (joints @ by_joint.flatten(2)).view(size, -1, 3) @ axes.mT
        return batches.centre(varied.view_as(by_joint).transpose(1, 2).contiguous()), batches.images(numbers)

    def _times(self, numbers: Tensor) -> Tensor:
        """(windows, frames): when each pose is taken, in frames from the window's first."""
        now, future = self._window.observed - 1, self._window.future
        room = torch.minimum(self._before[numbers] / max(now, 1), self._after[numbers] / future)
        tempo = torch.minimum(self._either_way("tempo", TEMPO, len(numbers)).exp(), 1 + room)
        times = now + tempo[:, None] * torch.arange(-now, future + 1)
        times = times.clamp(-self._before[numbers, None], now + future + self._after[numbers, None])  # of rounding
        backwards = (torch.rand(len(numbers), 1) < 0.5) & ("reverse" in self._kinds)
        return torch.where(backwards, times.flip(1), times)

    def _of_joints(self, mirrored: Tensor) -> Tensor:
        """(windows, joints, joints): each new joint as a sum of the old ones."""
        change = self._either_way("stretch", STRETCH, len(mirrored), len(self._twins))
        lengths = 1 + (change + change[:, self._twins]) / 2 * (self._bones.sum(dim=1) == 0)  # a top joint has no bone
        stretched = self._joints @ (lengths[:, :, None] * self._bones)
        return torch.where(mirrored, stretched[:, self._twins], stretched)

    def _of_axes(self, mirrored: Tensor) -> Tensor:
        """(windows, 3, 3)."""
        up, x, z = self._up, self._across, 3 - self._up - self._across
        angle = self._either_way("turn", math.radians(TURN_DEGREES), len(mirrored))
        axes = torch.zeros(len(mirrored), 3, 3)
        axes[:, up, up], axes[:, x, x], axes[:, z, z] = 1, angle.cos(), angle.cos()
        axes[:, x, z], axes[:, z, x] = angle.sin(), -angle.sin()
        axes[:, x] *= 1 - 2 * mirrored[:, 0]
        return axes * (1 + self._either_way("resize", RESIZE, len(mirrored), 1, 1))

    def _either_way(self, kind: str, most: float, *shape: int) -> Tensor:
        return (2 * torch.rand(shape) - 1) * most * (kind in self._kinds)
