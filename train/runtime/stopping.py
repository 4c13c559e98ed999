"""When to save and when to stop: the time limit, and signals."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from posecast.core.errors import SettingsError

from .distributed import ProcessGroup

SAVE_EVERY_S = 300
# Schedulers pre-empt with SIGTERM, and are often asked for SIGUSR1 before a time limit. Windows has no SIGUSR1.
SIGNALS = ("SIGINT", "SIGTERM", "SIGUSR1")


class Stopper:
    def __init__(self, minutes: float | None, group: ProcessGroup) -> None:
        if minutes is not None and not minutes > 0:
            raise SettingsError(f"--minutes must be above 0, not {minutes}")
        self.group, self._saved, self._launcher = group, time.monotonic(), os.getppid()
        self._deadline = self._saved + 60 * (minutes or math.inf)
        self.signalled = False  # in this process
        self.interrupted = self.save_is_due = False  # as all processes agreed in the last `should_stop`

    def should_stop(self) -> bool:
        """Return whether any process is out of time or has had a signal. All ranks must call this together."""
        # torchrun dies of a signal that it does not pass on, such as SIGUSR1, and leaves its workers behind.
        self.signalled |= "LOCAL_RANK" in os.environ and os.getppid() != self._launcher
        now = time.monotonic()
        flags = self.group.any(self.signalled, now > self._deadline, now > self._saved + SAVE_EVERY_S)
        self.interrupted, is_late, self.save_is_due = flags
        return self.interrupted or is_late

    def lap(self) -> float:
        """Return the seconds since the last save, and start counting anew."""
        before, self._saved = self._saved, time.monotonic()
        return self._saved - before

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Catch signals and set `signalled`, so that the loop can save. KeyboardInterrupt is then raised on exit.

        A second Ctrl-C acts at once. A second SIGTERM does not: Slurm and torchrun each send one.
        """

        def note(*_: object) -> None:
            self.signalled = True
            signal.signal(signal.SIGINT, before[signal.SIGINT])

        names = SIGNALS if threading.current_thread() is threading.main_thread() else ()
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        before = {number: signal.getsignal(number) for number in numbers}
        for number in numbers:
            signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if self.signalled or self.interrupted:
            raise KeyboardInterrupt
