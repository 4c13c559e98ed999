"""The faults of real trackers, added to clean motion: jitter, spikes, frozen joints, low rates and tilted cameras."""

import math
from typing import SupportsFloat

import numpy as np
import torch
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation
from torch import Tensor

from posecast.core.arrays import Array
from posecast.motion.landmarks import LANDMARKS, SIDES
from posecast.train.models.rig import OBSERVED

from .cmu import FRAMES
from .sampling import chance, log_uniform, uniform

NOISE_KINDS, TRACKS_OF_A_KIND = 32, 3000
NOISE_MM = (0.7, 11)  # the range of a tracked window's noise level, which is about twice a joint's median step
NOISINESS = {"elbow": 1.5, "wrist": 2.5, "knee": 1.1, "ankle": 1.4, "toe": 2.2}  # other landmarks have 0.7
DRAGGED_BY = {"wrist": "elbow", "toe": "ankle"}  # these share some of their parent's noise
TILT_DEGREES = 10  # the standard deviation about each horizontal axis
SLOW_SHARE, SHORT_SHARE, FROZEN_SHARE = 0.15, 0.05, 0.01  # low-rate windows, short histories, frozen joints


class RandomTrackers:
    """This transform adds tracker faults to poses (windows, FRAMES, joints, 3). Future frames get noise too."""

    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._tracks = torch.from_numpy(np.stack([_noise_tracks(random) for _ in range(NOISE_KINDS)])).float()
        self._noisiness = torch.tensor([NOISINESS.get(name.rpartition("_")[2], 0.7) for name in LANDMARKS])
        self._dragged = [
            [LANDMARKS.index(f"{side}_{part}") for side in SIDES for part in parts]
            for parts in (DRAGGED_BY, DRAGGED_BY.values())
        ]

    def __call__(self, poses: Tensor, nearest: Tensor, tracked: Tensor) -> Tensor:
        """`nearest` is the landmark that each follower lies by. Windows that are not `tracked` stay nearly clean."""
        poses = poses + self._noise(poses, nearest, tracked)
        poses[:, :OBSERVED] = _freeze_joints(_lower_rate(poses[:, :OBSERVED]))
        tilts = (
            torch.randn(len(poses), 3)
            * torch.tensor([1, 0, 1])
            * (tracked[:, None] * math.radians(TILT_DEGREES) + 0.01)
        )
        turns = torch.from_numpy(Rotation.from_rotvec(tilts.numpy()).as_matrix()).float()
        return (poses.flatten(1, 2) @ turns).view(poses.shape)

    def _noise(self, poses: Tensor, nearest: Tensor, tracked: Tensor) -> Tensor:
        count, _, joints, _ = poses.shape
        step_mm = (poses[:, OBSERVED - 1] - poses[:, OBSERVED - 7]).norm(dim=-1) / 6
        noisiness = torch.cat([self._noisiness.expand(count, -1), self._noisiness[nearest]], dim=1)
        sizes = noisiness * (0.8 * torch.randn(count, joints)).exp() * log_uniform(*NOISE_MM, count, 1)
        # Motion-capture windows get slight noise for the detail lost at 12 fps: pure splines are too easy to forecast.
        detail = log_uniform(0.05, 1, count, 1) * (0.3 + step_mm / 50)
        sizes = torch.where(tracked[:, None], sizes * (1 + step_mm / 20).sqrt(), detail)
        whole_body = (sizes[:, :1] * uniform(0, 1, count, 1))[:, None].expand(-1, joints, -1)
        mixing = torch.cat([sizes.diag_embed(), whole_body], dim=2)
        children, parents = self._dragged
        mixing[:, children, parents] = 0.7 * sizes[:, parents]
        mixing[:, len(LANDMARKS) :] += mixing.take_along_dim(nearest[:, :, None], dim=1)
        tracks = self._tracks[
            torch.randint(NOISE_KINDS, (count, 1)), torch.randint(TRACKS_OF_A_KIND, (count, joints + 1))
        ]
        return (mixing @ tracks.flatten(2)).unflatten(2, (FRAMES, 3)).transpose(1, 2)


def _noise_tracks(random: np.random.Generator) -> Array:
    """Return (tracks, FRAMES, 3) of one random kind of noise: drifting, in bursts, with spikes and lasting jumps."""
    shape = (TRACKS_OF_A_KIND, 30 + FRAMES, 3)  # the filters settle in the first frames

    def decaying(values: Array, kept: SupportsFloat) -> Array:
        return lfilter([1], [1, -float(kept)], values, axis=1)

    def events(highest_share: float) -> Array:
        return random.random((*shape[:2], 1)) < random.uniform(0, highest_share)

    bursts = np.exp(random.uniform(0.13, 0.48) * decaying(random.normal(size=(*shape[:2], 1)), 0.9))
    spikes = 1 + events(0.03) * random.uniform(2, 12, (*shape[:2], 1))
    noise = decaying(
        random.normal(size=shape) * bursts * spikes, random.choice([0, 0.5, 0.8, 0.9, 0.9, 0.95, 0.95, 0.98])
    )
    noise += random.uniform(0, 0.7) * random.normal(size=shape) * bursts
    noise += decaying(8 * events(0.02) * random.normal(size=shape), 0.97)
    noise = decaying(noise, random.choice([0, 0, 0.3, 0.6]))[:, -FRAMES:]  # the tracker's own smoothing
    return 0.4 * noise / np.median(np.abs(np.diff(noise, axis=1)))


def _lower_rate(observed: Tensor) -> Tensor:
    """Rebuild some histories from fewer samples by linear interpolation, and cut a few short, as a rig does."""
    count, ages = len(observed), torch.arange(OBSERVED - 1.0, -1, -1)
    period = torch.where(chance(SLOW_SHARE, count, 1), uniform(1.2, 3, count, 1), 1)
    ages = torch.where(chance(SHORT_SHARE, count, 1), ages.minimum(uniform(4, OBSERVED, count, 1)), ages)
    newer = (ages / period).floor() * period

    def weights(at: Tensor) -> Tensor:
        return (1 - ((OBSERVED - 1 - at).relu()[:, :, None] - torch.arange(OBSERVED)).abs()).relu()

    mixed = weights(newer).lerp(weights(newer + period), ((ages - newer) / period)[:, :, None])
    return (mixed @ observed.flatten(2)).view(observed.shape)


def _freeze_joints(observed: Tensor) -> Tensor:
    """Hold a few joints where they were some frames ago."""
    count, _, joints, _ = observed.shape
    last = torch.where(chance(FROZEN_SHARE, count, 1, joints), torch.randint(6, OBSERVED, (count, 1, joints)), OBSERVED)
    return observed.take_along_dim(torch.arange(OBSERVED)[:, None].minimum(last)[..., None], dim=1)
