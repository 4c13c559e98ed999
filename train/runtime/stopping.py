"""When to save, and when to stop."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from posecast.core.errors import SettingsError

from .distributed import Team

SAVE_EVERY_S = 300
# Schedulers pre-empt with SIGTERM, and are often asked for SIGUSR1 before a time limit.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Reading(NamedTuple):
    """What all processes of a run agree on."""

    signalled: bool = False
    late: bool = False  # the budget is spent, but for the time kept back
    kept_back: bool = False  # there is such time
    save: bool = False

    @property
    def stop(self) -> bool:
        return self.signalled or self.late

    @property
    def can_validate(self) -> bool:
        return self.kept_back or not self.late


class Clock:
    def __init__(self, minutes: float | None) -> None:
        if minutes is not None and not minutes > 0:
            raise SettingsError(f"--minutes must be above 0, not {minutes}")
        self._budget = math.inf if minutes is None else 60 * minutes
        self._started = self._lapped = time.monotonic()
        self._reserve = 0.0
        self.signalled = False  # in this process
        self.seen = Reading()  # at the last look

    @property
    def interrupted(self) -> bool:
        return self.signalled or self.seen.signalled

    def keep_back(self, seconds: float) -> None:
        """Stop this much early to validate, unless the time is better spent on training."""
        self._reserve = seconds if seconds <= self._budget / 4 else 0.0

    def look(self, team: Team) -> Reading:
        now = time.monotonic()
        late = now - self._started > self._budget - self._reserve
        self.seen = Reading(*team.any(self.signalled, late, self._reserve > 0, now - self._lapped > SAVE_EVERY_S))
        return self.seen

    def lap(self) -> float:
        """Seconds since the last call, which is the last save."""
        before, self._lapped = self._lapped, time.monotonic()
        return self._lapped - before

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """A signal sets `signalled`, so that the loop ends its step and saves.

        A second Ctrl-C acts at once. A second SIGTERM does not: Slurm and torchrun each send one.
        """
        in_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.getsignal(number) for number in SIGNALS if in_main}

        def note(*_: object) -> None:
            self.signalled = True
            signal.signal(signal.SIGINT, before[signal.SIGINT])

        for number in before:
            signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
