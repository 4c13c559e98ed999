"""Using no more of torch's CPU threads than there are free cores.

Each operation waits for its slowest thread, so one that shares a core with another program makes training slower
than it is on fewer threads.
"""

import os
import time
from pathlib import Path

import torch

CPU_TIMES = Path("/proc/stat")
INTERVAL_S = 1.0  # the kernel counts in hundredths of a second, and a short burst of load is not worth a change
TAKEN = 0.4  # a core counts as taken once other programs use this much of it


class Threads:
    """`adjust` follows the load. It does nothing off Linux, or if OMP_NUM_THREADS fixes the number of threads."""

    def __init__(self) -> None:
        self._most = torch.get_num_threads()
        self._adapts = self._most > 1 and "OMP_NUM_THREADS" not in os.environ and CPU_TIMES.exists()
        self._since, self._others_s = time.monotonic(), _seconds_of_others() if self._adapts else 0.0

    def adjust(self) -> None:
        if self._adapts and (elapsed := time.monotonic() - self._since) > INTERVAL_S:
            before, self._others_s, self._since = self._others_s, _seconds_of_others(), time.monotonic()
            taken = int((self._others_s - before) / elapsed + 1 - TAKEN)
            torch.set_num_threads(min(max(len(os.sched_getaffinity(0)) - taken, 1), self._most))

    def close(self) -> None:
        torch.set_num_threads(self._most)


def _seconds_of_others() -> float:
    """Return the time that other programs have had on this one's cores, apart from those that give way to it."""
    cores = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [row for row in map(str.split, CPU_TIMES.read_text().splitlines()) if row[0] in cores]
    user, nice, system = (sum(int(row[column]) for row in rows) for column in (1, 2, 3))
    return (user + system + (nice if os.nice(0) > 0 else 0)) / os.sysconf("SC_CLK_TCK") - time.process_time()
