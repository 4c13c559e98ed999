"""Forecasting one pose at a time."""

from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import InputError

if TYPE_CHECKING:
    from .forecaster import Forecast, Forecaster


class Stream:
    """The recent poses of one person. Push one for each frame, at the forecaster's `fps`.

    `latest` is the last push's forecast with its radius, or None.
    """

    def __init__(self, forecaster: "Forecaster") -> None:
        self._forecaster = forecaster
        self._history: deque[Array] = deque(maxlen=forecaster.observed)
        self.latest: Forecast | None = None
        self._frame: int | None = None
        self._held: Array | None = None  # where the detector last saw the person

    def push(self, pose: Any, image: Any = None, *, pixels: Any = None, frame: int | None = None) -> Array | None:
        """The forecast from this pose, or None: while the history fills, and if a model that needs an image gets none.

        A gap in tracking empties the history: a `pose` that is None or lacks a joint, a `frame` number that
        does not follow the last, or a root that jumps farther than the run's filter allowed.
        """
        forecaster, body = self._forecaster, self._forecaster.body
        before, self._frame, self.latest = self._frame, frame, None
        try:
            pose = None if pose is None else body.read(pose, "a pose", [()])
            if pose is None or body.lost(kept := body.keep(pose)).any():
                self.reset()
                return None
            body.require_millimetres(kept[None])
        except InputError:  # the caller may go on, and this frame is then a gap
            self.reset()
            raise
        skipped = before is not None and frame is not None and frame != before + 1
        if self._history and (skipped or pose.shape != self._history[-1].shape or self._jumps(kept)):
            self.reset()
        self._history.append(pose)
        if len(self._history) < forecaster.observed:
            return None
        if forecaster.uses_images and image is not None and np.ndim(image) != 1:
            from .camera import NobodyError

            try:
                image, self._held = forecaster.camera.encode(image, pose, pixels, self._held)
            except NobodyError:
                image = None
        if forecaster.needs_images and image is None:
            return None
        self.latest = forecaster.forecast(np.stack(self._history), image)
        return self.latest.future

    def reset(self) -> None:
        """Forget the history, as when another person is followed."""
        self._history.clear()
        self._held = self.latest = None

    def _jumps(self, kept: Array) -> bool:
        run = self._forecaster.run
        if not (run.skeleton.root and (limit := run.preparation["max_step_mm"])):
            return False
        step = kept - self._forecaster.body.keep(self._history[-1])
        return bool(np.linalg.norm(step[run.skeleton.root_index]) > limit)
