"""Forecasting from poses as a tracker gives them."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from posecast.core.arrays import Array
from posecast.core.devices import Machine
from posecast.core.errors import InputError, PosecastError
from posecast.core.onnx import open_session
from posecast.train.run import IMAGE, POSE, Run
from posecast.train.scoring.radius import COVERAGE, Radius

from .poses import Body
from .standalone import converted
from .stream import Stream

if TYPE_CHECKING:
    from .camera import Camera

CHUNK = 16  # windows whose activations stay in cache


@dataclass(frozen=True)
class Forecast:
    """`future` is what `Forecaster.predict` gives."""

    future: Array
    _observed: Array = field(repr=False)  # as the model saw it
    _anchors: Array = field(repr=False)
    _radius: Radius | None = field(repr=False)

    def radius(self, coverage: float = COVERAGE) -> Array:
        """In mm, for each frame and joint of `future`: the joint stays that near in this share of forecasts."""
        if not self._radius:
            raise PosecastError(
                "this run has no radius: its `posecast train` command, run again, makes one or says why not"
            )
        forecast = torch.from_numpy(self.future - self._anchors[:, -1:])
        return (
            self._radius(torch.from_numpy(self._observed), forecast, coverage).numpy().reshape(self.future.shape[:-1])
        )


class Forecaster:
    """A trained run. Positions are millimetres in the caller's coordinates, with the axes of its training data.

    `observed` and `future` are numbers of frames at `fps`. `joints` names the joints of a forecast, and
    `recorded_joints` those of a whole tracked pose; input may have either.
    """

    def __init__(self, run: Run, machine: Machine) -> None:
        self.run, self.body, self._machine = run, Body(run), machine
        self.observed, self.future, self.fps = run.observed, run.future, run.fps
        self.joints, self.recorded_joints = list(run.skeleton.joints), list(self.body.dataset.recorded.joints)
        self.uses_images, self.needs_images, self._radii = run.uses_images, run.needs_images, run.radii()
        self._session = open_session(*converted(run), machine.workers)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, threads: int | None = None, device: str = "auto") -> Self:
        """The model runs on `threads` cores, by default all. `device` is for the image networks."""
        return cls(Run.open(folder), Machine(jobs=threads, device=device))

    def predict(self, observed: Any, image: Any = None, *, pixels: Any = None) -> Array:
        """(observed, joints, 3) to (future, joints, 3); or a batch of those, with a batch of images and pixels.

        `image` is the RGB frame of the last observed pose, or its vector from the shards. `pixels` (joints, 2)
        are that pose's joints in the frame; without them it is projected. A model that uses no image ignores both.
        """
        return self.forecast(observed, image, pixels=pixels).future

    def forecast(self, observed: Any, image: Any = None, *, pixels: Any = None) -> Forecast:
        """As `predict`, and with a radius."""
        poses = self.body.read(observed, "observed", [(self.observed,), (None, self.observed)])
        single = poses.ndim == 3
        if single:
            poses, image, pixels = poses[None], None if image is None else [image], [pixels]
        kept = self.body.keep(poses)
        self.body.require_tracked(kept)
        self.body.require_millimetres(kept[:, -1])
        anchors = self.body.anchors(poses)
        inputs = {"observed": kept - anchors}
        if self.uses_images:
            inputs["features"] = self._features(image, poses[:, -1], [None] * len(poses) if pixels is None else pixels)
        future = np.empty((len(poses), self.future, *kept.shape[2:]), np.float32)
        for first in range(0, len(poses), CHUNK):
            chunk = {name: array[first : first + CHUNK] for name, array in inputs.items()}
            future[first : first + CHUNK] = self._session.run(None, chunk)[0]
        future += anchors[:, -1:]
        radius = self._radii.get(IMAGE if self.uses_images and image is not None else POSE)
        return Forecast(future[0] if single else future, inputs["observed"], anchors, radius)

    def stream(self) -> Stream:
        """A history for one person, to push poses into. A forecaster may have many."""
        return Stream(self)

    @cached_property
    def camera(self) -> "Camera":
        from .camera import Camera

        return Camera(self.run, self.body.dataset, self._machine)

    def _features(self, images: Any, last: Array, pixels: Any) -> Array:
        if images is None and self.needs_images:
            raise InputError(f"{self.run.folder} uses an image: give the last observed pose's RGB frame as image=")
        if images is None:
            return np.full((len(last), self.run.image_size), np.nan, np.float32)
        if len(images) != len(last) or len(pixels) != len(last):
            raise InputError(f"{len(last)} windows need as many images and pixels, not {len(images)} and {len(pixels)}")
        vectors = np.empty((len(last), self.run.image_size), np.float32)
        for vector, image, pose, joints in zip(vectors, images, last, pixels, strict=True):
            if np.ndim(image) != 1:
                image = self.camera.encode(image, pose, joints)[0]
            if len(image) != len(vector) or not np.isfinite(image := np.asarray(image)).all():
                raise InputError(f"an image vector must be {len(vector)} finite numbers; this one has {len(image)}")
            vector[:] = image
        return vectors
