"""Forecasting one pose at a time, as a tracker gives them."""

import math
from collections import Counter
from numbers import Real
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import InputError, PosecastError

from .bridging import MAX_BRIDGE_S, History
from .camera import Camera
from .identity_switch import SwitchDetector
from .poses import Body, read_poses
from .predictor import Forecast, Predictor

MAX_GAP_S = 0.35  # a longer gap between time stamps restarts the history; a low frame rate raises this limit
UP_VOTE_S = 1.0  # the interval at which the up axis is estimated, if the caller gave none


class Stream:
    """The recent poses of one person.

    `latest` is the last push's forecast with its radius. If there is none, it is None and `reason` says why.
    """

    def __init__(self, predictor: Predictor, camera: Camera | None) -> None:
        self._predictor, self._camera = predictor, camera
        self._counts, self._switches = (
            list(predictor.bodies),
            SwitchDetector(predictor.model.max_step_mm, predictor.model.fps),
        )
        self._max_gap = max(MAX_GAP_S, 1.5 / predictor.fps)
        self._up, self._votes, self._voted_at = predictor.up, Counter[str](), -math.inf
        self._frame: int | None = None
        self._stamped = False  # whether the history's times are the caller's
        self._restart("")
        self.latest: Forecast | None = None
        self.reason: str | None = "no pose has been pushed"

    def push(
        self, pose: Any, image: Any = None, *, pixels: Any = None, frame: int | None = None, time: float | None = None
    ) -> Array | None:
        """Return the forecast from `pose` (joints, 3), or None with a `reason`. A `pose` of None means nobody is seen.

        With `time`, in seconds, poses may come at any or an uneven rate. Without it they must come at the
        forecaster's `fps`, and None or a `frame` number that skips is a gap. A gap, or another person, starts the
        history again. A joint that is NaN or (0, 0, 0) is bridged from its past for 0.3 s.
        `image` and `pixels` are as in `Forecaster.predict`.
        """
        self.latest = None
        try:
            self.reason = self._take(pose, frame, time) or self._forecast(image, pixels)
        except InputError as error:  # the caller may go on, and this pose is then a gap
            self._restart("a pose was refused")
            self.reason = str(error)
            raise
        return self.latest.future if self.latest else None

    def reset(self) -> None:
        """Forget the history, as when another person is followed."""
        self._restart("the stream was reset")
        self.latest, self.reason = None, self._cause

    def _restart(self, cause: str) -> None:
        self._history: History | None = None
        self._cause, self._size_checked = cause, False
        self._held: Array | None = None  # where the detector last saw the person

    def _take(self, given: Any, frame: int | None, time: float | None) -> str | None:
        """Add a pose to the history, restarting it at a discontinuity. Return None, or why the pose was not added."""
        skipped = time is None and frame is not None and self._frame is not None and frame != self._frame + 1
        self._frame = frame
        if time is not None and not (isinstance(time, Real) and math.isfinite(time)):
            raise InputError(f"time must be a finite number of seconds, not {time!r}")
        body, pose, lost = self._read(given) if given is not None else (None, None, None)
        if body is None or pose is None or (lost is not None and lost.all()):
            if time is None:
                self._restart("a pose was missing")
            return "nobody is tracked"

        predictor, history = self._predictor, self._history
        now = float(time) if time is not None else history.times[-1] + 1 / predictor.fps if history else 0.0
        if history and (history.body is not body or self._stamped != (time is not None)):
            self._restart("the joints changed, or whether poses have a time")
        elif history and now == history.times[-1]:
            return f"the time {now} was pushed before"
        elif history and (cause := "a frame was skipped" if skipped else self._break(history, now, pose)):
            self._restart(cause)
        self._stamped = time is not None
        self._size_checked = self._size_checked or predictor.check_size(body, pose[None])
        self._history = self._history or History(body, predictor.model.observed, predictor.model.fps)
        self._history.add(now, pose, lost)
        return None

    def _read(self, given: Any) -> tuple[Body, Array, Array | None]:
        """Return the pose's body, the pose in mm with NaN for its lost joints, and their mask if there are any."""
        pose = read_poses(given, "a pose", [()], self._counts)
        if self._predictor.mm != 1:
            with np.errstate(over="ignore"):
                pose *= self._predictor.mm
        body, history = self._predictor.bodies[len(pose)], self._history
        # Where the root was a moment ago tells a lost root from one that is at the origin.
        recent = [history.poses[-1]] if history and history.body is body else []
        lost = body.missing(np.array([*recent, pose]))[-1]
        if not lost.any():
            return body, pose, None
        pose[lost] = np.nan
        return body, pose, lost

    def _break(self, history: History, now: float, pose: Array) -> str | None:
        """Return why `pose` does not continue `history`, or None."""
        step = now - history.times[-1]
        if step < 0:
            return f"the time went back by {-step:.3g} s"
        if step > self._max_gap:
            return f"{step:.3g} s passed between two poses, and {self._max_gap:.2g} s is the most that is bridged"
        why = self._switches.why(history, now, pose)
        return why and f"{why}, so this is taken for another person"

    def _forecast(self, image: Any, pixels: Any) -> str | None:
        """Set `latest`, or return why there is no forecast."""
        predictor, history = self._predictor, self._history
        assert history
        body, absent, window = history.body, history.absent, history.window()
        if window is None:
            filled = f"the history has {history.times[-1] - history.times[0]:.2f} s of the {history.span:.2f} s needed"
            return f"{filled}: {self._cause}" if self._cause else filled
        if predictor.finds_up and abs(history.times[-1] - self._voted_at) >= UP_VOTE_S:
            self._vote_on_up(history, window, absent)
        try:
            route = predictor.route(body, self._up, absent)
        except PosecastError as error:
            return f"too few joints are tracked: {error}"
        if absent is not None and (needed := absent & route.needed).any():
            return f"the model needs joints that have not been tracked for over {MAX_BRIDGE_S} s: {body.names(needed)}"
        network = None
        if self._camera:
            found, self._held = self._camera.follow(image, route.in_own_axes(window[-1]), pixels, self._held)
            if isinstance(found, str):
                return found
            network = found
        self.latest = predictor.forecast(body, route, window, network, None if absent is None else history.unseen)
        return None

    def _vote_on_up(self, history: History, window: Array, absent: Array | None) -> None:
        """Estimate the up axis by a majority vote over the stream so far, so that lying down does not change it."""
        self._voted_at = history.times[-1]
        tracked = window if absent is None else np.where(absent[:, None], np.nan, window)
        if up := self._predictor.up_of(history.body, tracked):
            self._votes[up] += 1
            self._up = self._votes.most_common(1)[0][0]
