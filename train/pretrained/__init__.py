"""The weights that ship with posecast, fitted to any human skeleton. Nothing here imports torch."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.onnx import open_session
from posecast.motion.skeleton import Skeleton
from posecast.train.models.rig import Rig, make_rig, window_at
from posecast.train.run import PRETRAINED, Run
from posecast.train.scoring.radius import COVERAGE, Radius

GRAPH = "rigged.onnx"  # it takes `observed` and the matrices of a `Rig`


class RiggedRadius(Radius):
    """This radius first resamples the history to 30 fps, the rate at which its regression was fitted."""

    past: Array

    def __call__(self, observed: Array, forecast: Array, coverage: float = COVERAGE) -> Array:
        *leading, frames, joints, _ = observed.shape
        resampled = self.past @ observed.reshape(*leading, frames, 3 * joints)
        return super().__call__(resampled.reshape(*leading, -1, joints, 3), forecast, coverage)


@dataclass(frozen=True, kw_only=True, repr=False)
class PretrainedRun(Run):
    """The shipped run, with the skeleton, frame rate and up axis of the poses that it is to forecast."""

    @cached_property
    def rig(self) -> Rig[Array]:
        return make_rig(self.skeleton, self.fps, self.up, self.observed, self.future)

    def radius(self, with_image: bool = True) -> Radius:
        """Return the radius for this skeleton and rate. Joints take their landmark's, and horizons are interpolated."""
        stored = super().radius()
        assert stored
        ahead = (
            self.rig.ahead + np.eye(1, self.rig.ahead.shape[1], dtype=np.float32) * (1 - self.rig.ahead.sum(1))[:, None]
        )
        radius = RiggedRadius(ahead @ stored.slopes, ahead @ stored.levels @ self.rig.anchors[0].T)
        radius.past = self.rig.past
        return radius


def pretrained_run(skeleton: Skeleton, fps: float, up: str | None) -> PretrainedRun:
    """Return the shipped run, set up to forecast one second for this skeleton, rate and up axis, or raise an error."""
    stored, (observed, future) = Run.open(PRETRAINED), window_at(fps)
    make_rig(skeleton, fps, up, observed, future)
    settings = replace(stored.settings, observed=observed, future=future)
    run = PretrainedRun(**vars(stored))
    return replace(run, settings=settings, future=future, skeleton=skeleton, fps=fps, up=up, weights_up=up)


class PretrainedNetwork:
    """This network runs the shipped weights on onnxruntime. Poses are (batch, frames, joints, 3) in mm."""

    def __init__(self, run: PretrainedRun, threads: int) -> None:
        self.observed, self.future, self.radius = run.observed, run.future, run.radius()
        self._session, self._rig = _session(threads), run.rig._asdict()

    def predict(self, observed: Array) -> Array:
        return self._session.run(None, {"observed": observed, **self._rig})[0]


def load_pretrained(skeleton: Skeleton, fps: float, up: str | None, threads: int = 1) -> PretrainedNetwork:
    """Return the shipped network for this skeleton, rate and up axis. Only the first call loads the ONNX graph."""
    return PretrainedNetwork(pretrained_run(skeleton, fps, up), threads)


@cache
def _session(threads: int) -> Any:
    return open_session((PRETRAINED / GRAPH).read_bytes(), PRETRAINED / GRAPH, threads)
