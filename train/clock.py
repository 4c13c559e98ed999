"""When to save, and when to stop."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..cache.errors import SettingsError

SAVE_EVERY_S = 300


class Clock:
    def __init__(self, minutes: float | None) -> None:
        if minutes is not None and not minutes > 0:
            raise SettingsError(f"--minutes must be above 0, not {minutes}")
        self.budget = math.inf if minutes is None else 60 * minutes
        self.started = self._saved = self._lapped = time.monotonic()
        self.signalled = False

    @property
    def left(self) -> float:
        """Seconds of the budget."""
        return self.started + self.budget - time.monotonic()

    def lap(self) -> float:
        """Seconds since the last call."""
        before, self._lapped = self._lapped, time.monotonic()
        return self._lapped - before

    def save_is_due(self) -> bool:
        due = time.monotonic() - self._saved > SAVE_EVERY_S
        if due:
            self._saved = time.monotonic()
        return due

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM set `signalled`, so that the loop ends its step and saves. A second one acts."""
        in_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if in_main}

        def restore() -> None:
            for number, handler in before.items():
                signal.signal(number, handler)

        def note(*_: object) -> None:
            self.signalled = True
            restore()

        for number in before:
            signal.signal(number, note)
        try:
            yield
        finally:
            restore()
