"""Windows of CMU motion, drawn at random times and tempos from Action2Motion's conversion of it."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import spline_filter1d
from torch import Tensor

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.core.hashing import checksum
from posecast.motion.landmarks import LEG, SIDES
from posecast.motion.names import find_pairs
from posecast.motion.skeleton import Skeleton
from posecast.train.models.rig import FPS, FUTURE, OBSERVED

from .sampling import chance, log_uniform

CREDIT = (
    "The data used in this project was obtained from mocap.cs.cmu.edu. "
    "The database was created with funding from NSF EIA-0196217."
)
JOINTS = ["pelvis", "chest", "neck", "head"]
JOINTS += [
    f"{side}_{part}" for limb in (("shoulder", "elbow", "wrist", "hand"), LEG) for side in SIDES for part in limb
]
PARENTS = [-1, 0, 1, 2, 1, 4, 5, 6, 1, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18]
UNIT_MM = 56.444
# The files hold every tenth frame. These subjects were recorded at 60 fps instead of 120: their jumps fall too fast.
FILE_FPS, HALF_RATE_SUBJECTS = 12, {60, 61, 75, 79, 80, 87, 88, 89}
HELD_OUT_SUBJECTS = {1, 2, 22, 23, 28, 39, 82, 104}
MAX_SPEED_MM_S, MAX_STEP_CHANGE_MM_S = 8000, 4800  # beyond these a marker was lost, and the take is cut there
FRAMES = OBSERVED + FUTURE
PADDING, SPAN = 4, 28  # samples added to each end of a take; samples that a window may read
# Captured and tracked windows differ in tempo. People before a camera also act more slowly than CMU's performers.
CAPTURED_TEMPO, TRACKED_TEMPO, REVERSED_SHARE = (0.8, 1.3), (0.55, 1.15), 0.15


def cmu_skeleton() -> Skeleton:
    return Skeleton(joints=JOINTS, parents=PARENTS, root="pelvis", pairs=find_pairs(JOINTS))


class Motions:
    """This class holds the takes in `folder` as cubic splines, for either the training or the held-out subjects."""

    def __init__(self, folder: Path, held_out: bool) -> None:
        splines, columns, row = [], [], 0
        for poses, fps in _stretches(folder, held_out):
            starts = np.arange(max(int(len(poses) - fps * FRAMES / FPS), 1))
            travel_mm = np.linalg.norm(poses[np.minimum(starts + fps, len(poses) - 1), 0] - poses[starts, 0], axis=1)
            # Short takes hold the runs and jumps, and are drawn more. On camera, people mostly stay in place.
            captured = (len(starts) / fps) ** -0.3 * np.minimum(1 + travel_mm / 1000, 3) / fps
            tracked = (0.15 + np.exp(-travel_mm / 300)) / fps
            columns.append(
                np.stack([row + PADDING + starts, len(poses) - 1 - starts, starts * 0 + fps, captured, tracked])
            )
            padded = np.pad(poses, [(PADDING, PADDING), (0, 0), (0, 0)], "reflect", reflect_type="odd")
            splines.append(spline_filter1d(padded, 3, axis=0, mode="nearest"))
            row += len(padded)
        if not splines:
            raise PosecastError(f"{folder} holds no CMU takes: expected files named like 01_01.npy")
        self._coefficients = torch.from_numpy(np.concatenate([*splines, np.zeros((SPAN, len(JOINTS), 3))])).float()
        table = torch.from_numpy(np.concatenate(columns, axis=1))
        self._first, self._room, self._fps = table[0].long(), table[1].float(), table[2].float()
        self._cumulative = table[3:].cumsum(dim=1) / table[3:].sum(dim=1, keepdim=True)
        self.hours = float((1 / self._fps).sum()) / 3600

    def draw(self, tracked: Tensor) -> tuple[Tensor, Tensor]:
        """Return spline coefficients (windows, joints, SPAN, 3) and each pose's weights (windows, FRAMES, SPAN).

        `tracked` says which windows imitate a camera-based tracker; the others imitate motion capture.
        """
        count = len(tracked)
        drawn = torch.searchsorted(self._cumulative, torch.rand(2, count, dtype=torch.float64))
        chosen, phase = torch.where(tracked, drawn[1], drawn[0]).clamp(max=len(self._first) - 1), torch.rand(count)
        tempo = torch.where(tracked, log_uniform(*TRACKED_TEMPO, count), log_uniform(*CAPTURED_TEMPO, count))
        step = torch.minimum(tempo * self._fps[chosen] / FPS, (self._room[chosen] - phase) / (FRAMES - 1))
        times = 1 + phase[:, None] + step[:, None] * torch.arange(FRAMES)
        times = torch.where((tracked & chance(REVERSED_SHARE, count))[:, None], times.flip(1), times)
        distance = (times[:, :, None] - torch.arange(SPAN)).abs()
        weights = ((2 - distance).relu() ** 3 - 4 * (1 - distance).relu() ** 3) / 6  # the cubic B-spline
        coefficients = self._coefficients[self._first[chosen, None] - 1 + torch.arange(SPAN)]
        return (coefficients - coefficients[:, :1, :1]).transpose(1, 2), weights


def _stretches(folder: Path, held_out: bool) -> Iterator[tuple[Array, int]]:
    """Yield each span of poses without marker faults, with its frame rate. Duplicate takes are skipped."""
    takes = {tuple(map(int, path.stem.split("_"))): path for path in folder.rglob("[0-9]*_[0-9]*.npy")}
    seen = set()
    for (subject, _), path in sorted(takes.items()):
        poses = np.load(path)[1:] * UNIT_MM
        is_new = checksum(poses) not in seen
        seen.add(checksum(poses))
        if is_new and (subject in HELD_OUT_SUBJECTS) == held_out:
            fps = FILE_FPS // 2 if subject in HALF_RATE_SUBJECTS else FILE_FPS
            speed, change = (fps * np.linalg.norm(np.diff(poses, order, axis=0), axis=2) for order in (1, 2))
            faulty = (speed[1:, 0] > MAX_SPEED_MM_S) | (
                np.maximum(change[:, 0], change.mean(axis=1)) > MAX_STEP_CHANGE_MM_S
            )
            cuts = np.flatnonzero(faulty) + 1
            for stretch in np.split(poses, np.sort([*cuts, *cuts + 2]).astype(int)):
                if len(stretch) >= math.ceil(fps * FRAMES / FPS) + 2:
                    yield stretch, fps
