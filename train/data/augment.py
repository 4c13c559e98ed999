"""Data augmentation: random variations of the training windows, for any model."""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from posecast.motion.axes import across_axis, axis_of

from .batches import Batch, Batches, upload

log = logging.getLogger(__name__)

TURN_DEGREES = 30  # about the vertical, either way
RESIZE = 0.1  # the largest relative change in the body's size
STRETCH = 0.2  # the largest relative change in a bone's length, the same on the left and the right
TEMPO = 0.25  # the logarithm of the largest speed-up or slow-down


class Augmenter:
    """The augmenter gathers batches and applies the augmentations in `kinds`, using torch's CPU random generator."""

    def __init__(self, batches: Batches, kinds: set[str]) -> None:
        skeleton, up, index = batches.windows.skeleton, batches.windows.up, batches.windows.index
        self._batches, self._window = batches, batches.windows.window
        poses = batches.windows.positions.take(index["row"][:: len(index) // 2048 + 1])
        self._up, self._across = axis_of(up or "y")[0], across_axis(poses, skeleton, up) or 0
        self._kinds = set(kinds)
        for kind, need, known in (("mirror", "left and right joints", skeleton.pairs), ("turn", "an up axis", up)):
            if kind in kinds and not known:
                log.info("--augment %s is skipped: it needs %s", kind, need)
                self._kinds.remove(kind)
        self._other_side = torch.tensor(skeleton.mirror_order)
        self._bones = torch.from_numpy(skeleton.bone_matrix)
        self._joints = self._bones.inverse()
        # Consecutive windows lie in one span of usable frames. Count the spare frames before and after each window.
        begins = np.flatnonzero(np.diff(index["row"], prepend=-2) != 1)
        lengths = np.diff(begins, append=len(index))
        self._before = torch.from_numpy(np.arange(len(index)) - begins.repeat(lengths))
        self._after = torch.from_numpy(lengths.repeat(lengths) - 1) - self._before

    def __call__(self, numbers: Tensor) -> Batch:
        if not self._kinds:
            return self._batches.gather(numbers)
        batches, size = self._batches, len(numbers)
        poses = batches.recorded(numbers, self._times(numbers) if self._kinds & {"tempo", "reverse"} else None)
        mirrored = (torch.rand(size, 1, 1) < 0.5) & ("mirror" in self._kinds)
        joints, axes = (
            upload(matrix, batches.device) for matrix in (self._of_joints(mirrored), self._of_axes(mirrored))
        )
        by_joint = poses.transpose(1, 2).contiguous()  # one large product for each window, not one for each frame
        varied = (joints @ by_joint.flatten(2)).view(size, -1, 3) @ axes.mT
        return batches.centre(varied.view_as(by_joint).transpose(1, 2).contiguous()), batches.images(numbers)

    def _times(self, numbers: Tensor) -> Tensor:
        """Return (windows, frames): when each pose is taken, in frames from the window's first."""
        now, future = self._window.observed - 1, self._window.future
        room = torch.minimum(self._before[numbers] / max(now, 1), self._after[numbers] / future)
        tempo = torch.minimum(self._uniform("tempo", TEMPO, len(numbers)).exp(), 1 + room)
        times = now + tempo[:, None] * torch.arange(-now, future + 1)
        times = times.clamp(-self._before[numbers, None], now + future + self._after[numbers, None])  # rounding only
        backwards = (torch.rand(len(numbers), 1) < 0.5) & ("reverse" in self._kinds)
        return torch.where(backwards, times.flip(1), times)

    def _of_joints(self, mirrored: Tensor) -> Tensor:
        """Return (windows, joints, joints): the linear maps over joints that stretch bones and swap left and right."""
        change = self._uniform("stretch", STRETCH, len(mirrored), len(self._other_side))
        has_parent = self._bones.sum(dim=1) == 0
        lengths = 1 + (change + change[:, self._other_side]) / 2 * has_parent
        stretched = self._joints @ (lengths[:, :, None] * self._bones)
        return torch.where(mirrored, stretched[:, self._other_side], stretched)

    def _of_axes(self, mirrored: Tensor) -> Tensor:
        """Return (windows, 3, 3): the matrices that rotate, reflect and scale each window."""
        up, x, z = self._up, (self._up + 1) % 3, (self._up + 2) % 3
        angle = self._uniform("turn", math.radians(TURN_DEGREES), len(mirrored))
        axes = torch.zeros(len(mirrored), 3, 3)
        axes[:, up, up], axes[:, x, x], axes[:, z, z] = 1, angle.cos(), angle.cos()
        axes[:, x, z], axes[:, z, x] = angle.sin(), -angle.sin()
        axes[:, self._across] *= 1 - 2 * mirrored[:, 0]
        return axes * (1 + self._uniform("resize", RESIZE, len(mirrored), 1, 1))

    def _uniform(self, kind: str, most: float, *shape: int) -> Tensor:
        return (2 * torch.rand(shape) - 1) * (most if kind in self._kinds else 0)
