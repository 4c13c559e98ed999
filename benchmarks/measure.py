"""Timing one side of a comparison in a process of its own, with its peak memory."""

import logging
import multiprocessing
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import KW_ONLY, dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

POSECAST = [sys.executable, "-P", "-m", "posecast.cli"]
PLAIN = [sys.executable, Path(__file__).with_name("plain.py")]
MIN_SECONDS = 2  # of repeats, of which the fastest counts

# A side sets itself up, then returns an amount of work and a function that does it.
Side = Callable[[], tuple[float, Callable[[], object]]]


@dataclass(frozen=True)
class Case:
    title: str
    unit: str  # of the amount; "ms" and "s" show the time instead of a rate
    ours: Side
    plain: Side | None = None  # cases that hold the very same object share its measurement
    _: KW_ONLY
    warm_up: int = 1  # calls that are not timed
    repeats: int = 2  # at the least
    commands: bool = False  # the work is done by child processes, and only their memory counts


class Measurement(NamedTuple):
    per_second: float
    peak_mb: float


@cache
def measure(side: Side, warm_up: int, repeats: int, commands: bool) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        rate, peak = pool.submit(_time, side, warm_up, repeats), 0.0
        while wait([rate], 0.1).not_done:
            peak = max(peak, sum(memory([*process.children(recursive=True), *([] if commands else [process])])))
        return Measurement(rate.result(), peak)


def memory(processes: list[psutil.Process]) -> Iterator[float]:
    """Yield the resident MB of each process that is still alive."""
    for process in processes:
        with suppress(psutil.Error):
            yield process.memory_info().rss / 1e6


def command(*words: Any) -> None:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


@contextmanager
def quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"), Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        yield


def _time(side: Side, warm_up: int, repeats: int) -> float:
    with quiet():
        amount, work = side()
        for _ in range(warm_up):
            work()
        times: list[float] = []
        while len(times) < repeats or sum(times) < MIN_SECONDS:
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
    # The fastest of a few long calls, and the median of many short ones.
    return amount / (min(times) if len(times) < 20 else sorted(times)[len(times) // 2])
