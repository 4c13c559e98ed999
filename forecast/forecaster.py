"""Forecasting from poses as a tracker gives them."""

import math
import os
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np

from posecast.core.arrays import Array
from posecast.core.devices import Machine
from posecast.core.errors import InputError, SettingsError
from posecast.motion.axes import check_up
from posecast.motion.known import build_skeleton
from posecast.motion.skeleton import Skeleton
from posecast.motion.units import Units, mm_per_unit
from posecast.train.run import Run

from .bridging import History
from .camera import Camera
from .networks import Network, Pretrained, Trained
from .poses import Body, read_poses
from .predictor import Forecast, Predictor
from .stream import Stream

Joints = str | Sequence[str] | Skeleton


class Forecaster:
    """A trained run or the pretrained weights, for poses in the caller's joints, rate, units and axes.

    `observed` and `future` are numbers of frames at `fps`. `joints` names the joints of a forecast, and
    `recorded_joints` those of a whole tracked pose; input may have either.
    """

    def __init__(self, predictor: Predictor, camera: Camera | None = None) -> None:
        self._predictor, self._camera = predictor, camera
        self.observed, self.future, self.fps = predictor.observed, predictor.future, predictor.fps
        whole = predictor.whole
        self.joints, self.recorded_joints = [whole.joints[joint] for joint in whole.outputs], list(whole.joints)
        self.run = predictor.model.run if isinstance(predictor.model, Trained) else None
        self.has_radius = predictor.model.has_radius
        self.uses_images, self.needs_images = camera is not None, bool(self.run and self.run.needs_images)

    @classmethod
    def load(
        cls,
        run: str | os.PathLike[str],
        *,
        joints: Joints | None = None,
        fps: float | None = None,
        units: Units = "mm",
        up: str | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> Self:
        """Load the run in the folder `run`, or "pretrained". The first load of a run converts it, which needs torch.

        `joints` are the caller's: a known skeleton such as "azure-kinect", or their names. They must include the
        run's, and forecasts then have all of them. `units` is a name such as "m", or the millimetres in one unit.
        `up` is an axis such as "z" or "-y". By default, joints, rate and axes are those of the training data.
        The model runs on `threads` cores, by default all. `device` is for the image networks.
        With "pretrained", the defaults are those of `pretrained`.
        """
        if is_pretrained(run):
            given: dict[str, Any] = {"joints": joints, "fps": fps, "threads": threads}
            return cls.pretrained(units=units, up=up, **{k: value for k, value in given.items() if value is not None})
        machine = Machine(jobs=threads, device=device)
        model = Trained(Run.open(run), machine.workers)
        bodies = model.own_bodies() if joints is None else [_body(joints)]
        predictor = _predictor(model, bodies, model.fps if fps is None else fps, units, up)
        return cls(predictor, Camera(model, machine) if model.run.uses_images else None)

    @classmethod
    def pretrained(
        cls, joints: Joints = "kinect", *, fps: float = 30, units: Units = "mm", up: str | None = None, threads: int = 1
    ) -> Self:
        """Load the weights that ship with posecast, for any human skeleton. They forecast 1 s from 0.4 s of poses.

        The keywords are those of `load`. With no `up`, it is the axis along which the person stands, or else y.
        """
        body = _body(joints)
        return cls(_predictor(Pretrained(body, threads), [body], fps, units, up))

    def predict(self, observed: Any, image: Any = None, *, pixels: Any = None) -> Array:
        """Forecast (future, joints, 3) from (observed, joints, 3), or a batch of those with a batch of images.

        `image` is the RGB frame of the last observed pose, or its vector from the shards. `pixels` (joints, 2)
        are that pose's joints in the frame; without them it is projected. A model that uses no image ignores both.
        """
        return self.forecast(observed, image, pixels=pixels).future

    def forecast(self, observed: Any, image: Any = None, *, pixels: Any = None) -> Forecast:
        """Forecast as `predict` does, but return a `Forecast`, which also gives each joint's error radius."""
        predictor = self._predictor
        poses = read_poses(observed, "observed", [(self.observed,), (None, self.observed)], list(predictor.bodies))
        body, single = predictor.bodies[poses.shape[-2]], poses.ndim == 3
        if single:
            poses, image, pixels = poses[None], None if image is None else [image], [pixels]
        with np.errstate(over="ignore"):
            poses *= predictor.mm
        missing = body.missing(poses)
        poses[missing] = np.nan
        predictor.check_size(body, poses[:, -1])
        up = predictor.up_of(body, poses[:, -1])
        route, network = predictor.route(body, up), None
        if self.run and (lacking := np.argwhere(missing & route.needed)).size:
            window, frame, joint = lacking[0]
            raise InputError(
                f"{body.joints[joint]} is missing (NaN or zero) in frame {frame} of window {window}; "
                "`stream()` bridges short losses"
            )
        if self._camera:
            network = self._camera.network_for(image, route.in_own_axes(poses[:, -1]), pixels)
        if missing[..., body.outputs].any():
            return self._bridged(body, up, poses, missing, network, single)
        poses = predictor.at_model_rate(poses)
        return predictor.forecast(body, route, poses[0] if single else poses, network)

    def stream(self) -> Stream:
        """Return a new `Stream`, which forecasts one person from live poses. Streams can share a forecaster."""
        return Stream(self._predictor, self._camera)

    def _bridged(
        self, body: Body, up: str | None, poses: Array, missing: Array, network: Network | None, single: bool
    ) -> Forecast:
        """Forecast from windows with lost joints, which are bridged as in a stream."""
        predictor, histories = self._predictor, []
        for number, (window, lost) in enumerate(zip(poses, missing, strict=True)):
            if lost[[0, -1]].all(axis=1).any():
                raise InputError(f"every joint is missing (NaN or zero) in the first or last frame of window {number}")
            histories.append(history := History(body, predictor.model.observed, predictor.model.fps))
            for frame in np.flatnonzero(~lost.all(axis=1)):
                history.add(frame / self.fps, window[frame], lost[frame] if lost[frame].any() else None)
        if self.run:  # all windows take one route
            windows, unseen = np.array([h.window() for h in histories]), np.array([h.unseen for h in histories])
            return predictor.forecast(
                body, predictor.route(body, up), windows[0] if single else windows, network, unseen
            )
        each = [
            predictor.forecast(body, predictor.route(body, up, h.absent), np.asarray(h.window()), None, h.unseen)
            for h in histories
        ]
        return each[0] if single else Forecast.stack(each)


def is_pretrained(run: str | os.PathLike[str]) -> bool:
    """Return whether `run` names the pretrained weights that ship with posecast."""
    return Run.open(run).reference == "pretrained"


def _body(joints: Joints) -> Body:
    return Body(joints if isinstance(joints, Skeleton) else build_skeleton(joints))


def _predictor(model: Trained | Pretrained, bodies: list[Body], fps: float, units: Units, up: str | None) -> Predictor:
    if not (isinstance(fps, Real) and 0 < fps < math.inf):
        raise SettingsError(f"fps must be a positive number, not {fps!r}")
    return Predictor(model, bodies, float(fps), mm_per_unit(units), None if up is None else check_up(up))
