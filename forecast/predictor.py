"""This module runs a network on the caller's poses, converting joints, rate, units and axes both ways."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import InputError
from posecast.motion.axes import find_up, rotation
from posecast.motion.known import add_root, root_weights
from posecast.motion.timing import interpolation_weights, same_rate
from posecast.motion.units import MM_PER_UNIT, body_scale, unit_name
from posecast.train.scoring.radius import COVERAGE

from .networks import Fit, Network, Pretrained, Trained
from .poses import Body

SIZE_TOLERANCE = 5  # the factor by which a body's size may be off: a child passes, and cm taken for mm do not
UNSEEN_MM = 1000  # how far from its parent a joint that was never tracked may be


@dataclass(frozen=True)
class Forecast:
    """A forecast with its error radius. `future` holds the poses, as `Forecaster.predict` returns them."""

    future: Array
    _radius: Callable[[float], Array] = field(repr=False)

    def radius(self, coverage: float = COVERAGE) -> Array:
        """Return the error radius of each frame and joint: the share `coverage` of true positions falls within it."""
        return self._radius(coverage)

    @classmethod
    def stack(cls, forecasts: Sequence["Forecast"]) -> "Forecast":
        """Return single forecasts as one batch."""
        futures = np.array([forecast.future for forecast in forecasts])
        return cls(futures, lambda coverage: np.array([forecast.radius(coverage) for forecast in forecasts]))


class Route:
    """Maps a caller's joints and axes to those of a network, and the network's forecast back to the caller's."""

    def __init__(self, body: Body, fit: Fit, up: str | None) -> None:
        self.network, self.skeleton, self.inputs = fit.network, fit.skeleton, np.array(fit.inputs)
        self.needed = np.isin(np.arange(len(body.joints)), self.inputs)
        self.rotation = rotation(up, fit.up).astype(np.float32) if up and fit.up and up != fit.up else None
        self._root_weights = root_weights(fit.skeleton) if len(fit.skeleton.joints) > len(fit.inputs) else None
        # A network with no root forecasts no global motion: it takes poses relative to the top joint, which stays put.
        self.anchor = body.root if fit.skeleton.root is None else None
        otherwise = fit.skeleton.root_index if fit.skeleton.root else len(fit.inputs)
        # A joint that the network does not forecast is carried along by the nearest one that it does.
        followed = [body.nearest_ancestor(joint, self.needed) for joint in body.outputs]
        self.sources = np.array([fit.inputs.index(joint) if joint >= 0 else otherwise for joint in followed])
        self.carries = not self.needed[body.outputs].all()
        if self.anchor is not None:
            self.needed[self.anchor] = True

    def gather(self, poses: Array) -> Array:
        """Return the network's joints of the caller's `poses` (..., joints, 3)."""
        joints = poses.take(self.inputs, axis=-2)
        if self._root_weights is None:
            return joints
        return np.concatenate([joints, (self._root_weights @ joints)[..., None, :]], axis=-2, dtype=np.float32)

    def in_own_axes(self, poses: Array) -> Array:
        """Turn `poses` (..., 3) from the caller's axes to the network's."""
        return poses if self.rotation is None else poses @ self.rotation.T


class Predictor:
    """A model with a caller's rate, units and up axis. Poses inside it are in mm, in the caller's axes."""

    def __init__(self, model: Trained | Pretrained, bodies: list[Body], fps: float, mm: float, up: str | None) -> None:
        self.model, self.fps, self.mm, self.up = model, fps, mm, up
        self.finds_up = up is None and model.takes_any_joints
        self.bodies, self.whole = {len(body.joints): body for body in bodies}, bodies[-1]
        self.observed, self.future = model.observed, model.future
        self._to_model_rate = self._to_caller_rate = None
        if not same_rate(fps, model.fps):
            self.observed = math.ceil((model.observed - 1) * fps / model.fps - 1e-6) + 1
            self.future = math.floor(model.future * fps / model.fps + 1e-6)
            if not self.future:
                raise InputError(f"at {fps:g} fps no frame falls within the {model.future / model.fps:g} s forecast")
            past = np.arange(1 - self.observed, 1) / fps, np.arange(1 - model.observed, 1) / model.fps
            ahead = np.arange(model.future + 1) / model.fps, np.arange(1, self.future + 1) / fps
            self._to_model_rate, self._to_caller_rate = interpolation_weights(*past), interpolation_weights(*ahead)
        self._routes = lru_cache(maxsize=64)(self._new_route)
        for body in bodies:
            self.route(body, up)  # joints that do not fit are refused now

    def route(self, body: Body, up: str | None, absent: Array | None = None) -> Route:
        """Return the route for poses of `body` that lack the joints `absent`, if the model can do without them."""
        return self._routes(body, up, absent.tobytes() if absent is not None and self.model.takes_any_joints else b"")

    def _new_route(self, body: Body, up: str | None, absent: bytes) -> Route:
        mask = np.frombuffer(absent, bool) if absent else np.zeros(len(body.joints), bool)
        return Route(body, self.model.fit(body, mask, up), up)

    def up_of(self, body: Body, poses: Array) -> str | None:
        """Return the stated up axis, or for pretrained weights with none, that of `poses`. None means no rotation."""
        return find_up(add_root(poses, body.skeleton), body.skeleton) if self.finds_up else self.up

    def check_size(self, body: Body, poses: Array) -> bool:
        """Refuse `poses` (n, joints, 3) in other units than stated. Return False if NaN prevents the check."""
        if self.model.bones_mm:
            route = self.route(body, self.up)
            sizes = route.skeleton.bone_lengths(route.gather(poses)).sum(axis=-1) / self.model.bones_mm
        else:
            sizes = np.array([body_scale(poses, body.tree) or np.nan])
        if (wrong := sizes[(sizes < 1 / SIZE_TOLERANCE) | (sizes > SIZE_TOLERANCE)]).size:
            spelled = {"mm": "millimetres", "cm": "centimetres", "m": "metres", "in": "inches"}
            fitting = [name for name in spelled if 0.6 < wrong[0] * MM_PER_UNIT[name] / self.mm < 1.5]
            stated, advice = unit_name(self.mm), "another unit: load with units= as the millimetres per unit"
            if fitting:
                factor = MM_PER_UNIT[fitting[0]] / self.mm
                advice = f'{spelled[fitting[0]]}: multiply by {factor:g}, or load with units="{fitting[0]}"'
            raise InputError(
                f"positions must be in {spelled.get(stated, f'units of {stated}')}, and these look like {advice} "
                f"(the body is {wrong[0]:.3g} times the size that {self.model.name} learned from)"
            )
        return not (self.model.bones_mm and np.isnan(sizes).any())

    def at_model_rate(self, windows: Array) -> Array:
        """Resample `windows` (batch, observed, joints, 3) from the caller's rate."""
        return windows if self._to_model_rate is None else _mix(self._to_model_rate, windows)

    def forecast(
        self, body: Body, route: Route, windows: Array, network: Network | None = None, unseen: Array | None = None
    ) -> Forecast:
        """Forecast from `windows` (batch, observed, joints, 3) at the model's rate, or from one without that axis.

        `network` replaces the route's, to take images. `unseen` marks the joints whose place is only a guess.
        """
        network, which = network or route.network, 0 if windows.ndim == 3 else slice(None)
        windows = windows.reshape(-1, *windows.shape[-3:])
        observed = route.gather(windows)
        last = observed[:, -1:]
        if route.anchor is not None:
            anchors = windows[:, :, route.anchor, None]
            observed, last = observed - anchors, np.concatenate([last, anchors[:, -1:]], axis=2)
        elif route.skeleton.root is None:
            self._require_relative(observed)
        observed = route.in_own_axes(observed)
        raw = (
            network.predict(observed) if len(observed) else np.empty((0, self.model.future, *observed.shape[2:]), "f4")
        )

        future = raw if route.rotation is None else raw @ route.rotation
        if route.anchor is not None:
            future = _with_still_joint(future) + last[:, :, -1:]
        future = future.take(route.sources, axis=2)
        now = windows[:, -1:].take(body.outputs, axis=2)
        offsets = now - last.take(route.sources, axis=2) if route.carries else None
        if offsets is not None:
            future += offsets

        def radius(coverage: float) -> Array:
            radii = network.radius(observed, raw, coverage)
            radii = (radii if route.anchor is None else _with_still_joint(radii)).take(route.sources, axis=2)
            if offsets is not None:  # a carried joint may swing to the other side of the one that carries it
                radii += 2 * np.linalg.norm(offsets, axis=-1)
            if unseen is not None:
                radii += UNSEEN_MM * unseen[..., None, body.outputs]
            return self._for_caller(radii[:, :1], radii)[which]

        return Forecast(self._for_caller(now, future)[which], radius)

    def _for_caller(self, now: Array, future: Array) -> Array:
        if self._to_caller_rate is not None:
            future = _mix(self._to_caller_rate, np.concatenate([now, future], axis=1))
        return future if self.mm == 1 else future / self.mm

    def _require_relative(self, observed: Array) -> None:
        farthest = (self.model.bones_mm or 4000) / 12  # the nearest joint, the spine, is at a sixteenth of all bones
        if (np.linalg.norm(observed, axis=-1).min(axis=-1) > farthest).any():
            raise InputError(
                f"the joints of {self.model.name} must be given relative to the hips, which are not among them; "
                "or give whole poses with the hips, anywhere"
            )


def _mix(weights: Array, frames: Array) -> Array:
    """Apply `weights` (new frames, frames) along the second axis."""
    flat = frames.reshape(*frames.shape[:2], math.prod(frames.shape[2:]))
    return (weights @ flat).reshape(len(frames), len(weights), *frames.shape[2:])


def _with_still_joint(values: Array) -> Array:
    return np.concatenate([values, np.zeros_like(values[:, :, :1])], axis=2)
