"""The two kinds of network that forecast, a trained run and the pretrained weights, and the joints that each takes."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError
from posecast.core.onnx import open_session
from posecast.motion.catalogue import closest_known
from posecast.motion.known import build_skeleton, root_weights, tracked_joints
from posecast.motion.landmarks import find_landmarks
from posecast.motion.names import match_joints
from posecast.motion.skeleton import Skeleton
from posecast.train.run import Run
from posecast.train.scoring.radius import Radius
from posecast.train.storage.onnx_graph import onnx_graph

from .poses import Body
from .torso import GuessedTorso, lacks_torso

log = logging.getLogger(__name__)

CHUNK = 16  # windows whose activations stay in the processor's cache


class Network(Protocol):
    """Forecasts from windows (batch, observed, joints, 3) in mm, which need not be centred."""

    def predict(self, observed: Array) -> Array:
        """Return the forecast poses, (batch, future, joints, 3)."""

    def radius(self, observed: Array, future: Array, coverage: float) -> Array:
        """Return the radius (batch, future, joints) around `future` that holds the true joint at rate `coverage`."""


@dataclass(frozen=True)
class Fit:
    """A network with its skeleton and up axis. `inputs` is the caller's index of each joint that the network takes."""

    network: Network
    skeleton: Skeleton
    inputs: list[int]
    up: str | None


@dataclass(frozen=True)
class RunNetwork:
    """A run's ONNX graph and its radius. `features` are the image vectors of the windows that it is about to get."""

    session: Any
    fitted_radius: Radius | None
    features: Array | None = None

    def predict(self, observed: Array) -> Array:
        inputs = {"observed": observed} if self.features is None else {"observed": observed, "features": self.features}
        if len(observed) <= CHUNK:
            return self.session.run(None, inputs)[0]
        chunks = [slice(first, first + CHUNK) for first in range(0, len(observed), CHUNK)]
        return np.concatenate([self.session.run(None, {k: v[chunk] for k, v in inputs.items()})[0] for chunk in chunks])

    def radius(self, observed: Array, future: Array, coverage: float) -> Array:
        if not self.fitted_radius:
            raise PosecastError(
                "this run has no radius: repeat its `posecast train` command, which fits one or says why it cannot"
            )
        return self.fitted_radius(observed, future, coverage)


class Trained:
    """A trained run, which needs all of its own joints."""

    takes_any_joints = False

    def __init__(self, run: Run, threads: int) -> None:
        self.run, self.name = run, str(run.folder)
        self.observed, self.future, self.fps = run.observed, run.future, run.fps
        self.bones_mm: float | None = run.bones_mm
        self.max_step_mm: float = run.preparation["max_step_mm"]
        self._radius_with_image = run.radius(with_image=True)
        self.has_radius = self._radius_with_image is not None
        self._network = RunNetwork(open_session(*onnx_graph(run), threads), run.radius(with_image=False))

    def own_bodies(self) -> list[Body]:
        """Return the joint sets accepted when the caller names none. The last is the tracker's full set, if known."""
        skeleton, joints = self.run.skeleton, tracked_joints(self.run.skeleton)
        bodies = [Body(skeleton, joints, given=skeleton.joints), Body(skeleton)]
        known = closest_known(joints)
        if known and skeleton.scales and set(joints) < set(known.joints):  # as the built-in datasets keep them
            bodies.append(Body(build_skeleton(known.name), joints))
        return bodies

    def fit(self, body: Body, absent: Array, up: str | None) -> Fit:
        """Find the run's joints among the caller's: by name if all are there, else by anatomical landmark."""
        wanted = tracked_joints(self.run.skeleton)
        found = match_joints(wanted, body.joints)
        if not set(wanted) <= set(body.joints):
            ours, theirs = find_landmarks(self.run.skeleton), find_landmarks(body.skeleton)
            for landmark, joint in ours.items():
                if joint in wanted:
                    at = wanted.index(joint)
                    if theirs.get(landmark) in body.joints:
                        found[at] = body.joints.index(theirs[landmark])
                    elif (namesake := found[at]) is not None and body.joints[namesake] in theirs.values():
                        found[at] = None  # the caller's joint of that name is another landmark
        if lacking := [joint for joint, index in zip(wanted, found, strict=True) if index is None]:
            raise PosecastError(
                f"{self.name} needs joints that these poses lack: {', '.join(lacking)}. They have: "
                f"{', '.join(body.joints)}. The pretrained weights take any human skeleton"
            )
        if up and not self.run.up:
            log.warning("%s does not record its up axis, so poses are not rotated for it", self.name)
        return Fit(self._network, self.run.skeleton, [index or 0 for index in found], self.run.up)

    def with_features(self, features: Array | None, windows: int) -> Network:
        """Return the network for `windows` windows with these image vectors, or with no image."""
        if features is None:
            return replace(self._network, features=np.full((windows, self.run.image_size), np.nan, np.float32))
        return replace(self._network, features=features, fitted_radius=self._radius_with_image)


class Pretrained:
    """The pretrained weights that ship with posecast, which forecast from whichever joints are tracked."""

    takes_any_joints, has_radius, name = True, True, "the pretrained weights"
    fps, max_step_mm, bones_mm = 30.0, 500.0, None

    def __init__(self, body: Body, threads: int) -> None:
        self._threads = threads
        network = self._load(body.skeleton, "y")
        self.observed: int = network.observed
        self.future: int = network.future

    def fit(self, body: Body, absent: Array, up: str | None) -> Fit:
        """Return the network for those of the caller's joints that are not `absent`."""
        skeleton, present = body.skeleton, np.flatnonzero(~absent).tolist()
        if absent.any():
            joints, added = [body.joints[joint] for joint in present], skeleton.joints[len(body.joints) :]
            if root_weights(skeleton)[absent].any() if added else skeleton.root not in joints:
                skeleton = build_skeleton(joints)
            else:
                skeleton = skeleton.keep([*joints, *added])
        load = partial(self._load, up=up or "y")
        return Fit(GuessedTorso(skeleton, load) if lacks_torso(skeleton) else load(skeleton), skeleton, present, up)

    def _load(self, skeleton: Skeleton, up: str) -> Any:
        from posecast.train.pretrained import load_pretrained

        return load_pretrained(skeleton, self.fps, up, self._threads)
