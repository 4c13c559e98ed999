"""The training loop of the shipped weights, in which each window gets a random skeleton and tracker noise."""

import logging
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from posecast.motion.landmarks import LANDMARKS
from posecast.motion.skeleton import Skeleton
from posecast.train.models.joint_mixer import JointMixer
from posecast.train.models.model import DataSpec, distances
from posecast.train.models.rig import FPS, FUTURE, OBSERVED, Rig
from posecast.train.progress import Progress
from posecast.train.runtime.muon import Muon
from posecast.train.schedules import learning_rate
from posecast.train.settings import AUGMENTATIONS, TrainSettings

from .bodies import FOLLOWERS, RandomSkeletons
from .cmu import Motions
from .sampling import chance
from .tracker_faults import RandomTrackers

log = logging.getLogger(__name__)

SETTINGS = TrainSettings(
    epochs=1,
    steps=10_000,
    batch_size=384,
    learning_rate=3e-3,
    muon=1.0,
    weight_decay=0.1,
    schedule="cycle",
    average=0.05,
    augment="+".join(AUGMENTATIONS),  # only recorded: cmu.py, bodies.py and tracker_faults.py do the augmenting
)
OPTIONS = JointMixer.Options(width=96, blocks=4, bottleneck=16, hidden=384, dropout=0.1, nearness=0.7, landmarks=True)
JOINTS = [*LANDMARKS, *(f"follower_{number}" for number in range(FOLLOWERS))]
SKELETON = Skeleton(joints=JOINTS, parents=[-1] * len(JOINTS), root="pelvis")
TRACKED_SHARE = 0.7  # the fraction of windows that imitate a camera-based tracker; the rest imitate motion capture
INITIAL_BATCHES = 50  # from which the mean pose and the whitening are found
CLIP_NORM, LOG_EVERY = 300, 500


class Examples(NamedTuple):
    poses: Tensor  # (windows, frames, joints, 3)
    landmarks: Tensor  # `landmarks` and `anchors` are as in a `Rig`, with one matrix for each window
    anchors: Tensor

    @property
    def scored(self) -> Tensor:
        """Return the loss mask (windows, joints): 1 where the window's skeleton has the joint's landmark, else 0."""
        return (self.anchors @ self.landmarks.sum(dim=2, keepdim=True))[..., 0]


def examples(motions: Motions, size: int) -> Iterator[Examples]:
    """Yield batches of windows without end, each window with a random skeleton and tracker."""
    skeletons, trackers = RandomSkeletons(), RandomTrackers(SETTINGS.seed)
    while True:
        tracked = chance(TRACKED_SHARE, size)
        splines, weights = motions.draw(tracked)
        bodies = skeletons(splines)
        poses = (weights @ bodies.poses.transpose(1, 2).flatten(2)).unflatten(2, (-1, 3))
        anchors = torch.cat([torch.arange(len(LANDMARKS)).expand(size, -1), bodies.anchors], dim=1)
        yield Examples(
            trackers(poses, bodies.nearest, tracked),
            nn.functional.pad(bodies.present.float().diag_embed(), (0, FOLLOWERS)),
            nn.functional.one_hot(anchors, len(LANDMARKS)).float(),
        )


def new_model() -> JointMixer:
    return JointMixer(DataSpec(skeleton=SKELETON, observed=OBSERVED, future=FUTURE, fps=FPS, up="y"), OPTIONS)


def forecast(model: JointMixer, batch: Examples) -> Tensor:
    return model.forecast_with_rig(batch.poses[:, :OBSERVED], Rig(batch.landmarks, batch.anchors, *model.rig[2:]))


def pretrain(folder: Path, settings: TrainSettings) -> Iterator[tuple[JointMixer, Progress]]:
    """Train on the takes in `folder`, and yield the EMA model and the progress every LOG_EVERY steps and at the end."""
    assert settings.steps and settings.batch_size
    torch.manual_seed(settings.seed)
    motions, model, progress = Motions(folder, held_out=False), new_model(), Progress()
    log.info("%.1f hours of motion; computing in %s", motions.hours, model.accelerate(torch.device("cpu"), 0, "auto"))
    batches = examples(motions, settings.batch_size)
    model.initialise(next(batches).poses for _ in range(INITIAL_BATCHES))
    matrices = model.hidden_matrices()
    others = [p for p in model.parameters() if all(p is not matrix for matrix in matrices)]
    decayed: dict[str, Any] = {"params": matrices, "muon": settings.muon, "weight_decay": settings.weight_decay}
    optimiser = Muon([decayed, {"params": others}], fused=True)
    average = deepcopy(model).eval().requires_grad_(False)
    for step, batch in zip(range(settings.steps), batches, strict=False):
        errors = distances(forecast(model, batch), batch.poses[:, OBSERVED:]) * model.horizon_weights[:, None]
        loss = (errors.mean(dim=1) * batch.scored).sum() / batch.scored.sum()
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM, foreach=True)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate(settings, progress, settings.steps)
        optimiser.step()
        for averaged, latest in zip(average.parameters(), model.parameters(), strict=True):
            averaged.lerp_(latest.detach(), 1 / (1 + settings.average * step))
        progress.step, progress.batch = step + 1, progress.batch + 1
        progress.epoch, progress.loss_sum = progress.step // settings.steps, progress.loss_sum + loss.item()
        if progress.step % LOG_EVERY == 0 or progress.step == settings.steps:
            log.info("step %d: training loss %.2f", progress.step, progress.loss_sum / progress.batch)
            yield average, progress
            progress.batch, progress.loss_sum = 0, 0.0
