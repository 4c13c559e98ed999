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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

POSECAST = [sys.executable, "-P", "-m", "posecast.cli"]
PLAIN = [sys.executable, Path(__file__).with_name("plain.py")]
MIN_SECONDS = 3  # of repeats, of which the fastest counts

# A side sets itself up, then returns an amount of work and a function that does it.
Side = Callable[[], tuple[float, Callable[[], object]]]


@dataclass(frozen=True)
class Case:
    title: str
    unit: str  # of the amount; "ms" and "s" show the time instead of a rate
    ours: Side
    plain: Side | None = None
    target: str = ""
    warm_up: int = 1  # calls that are not timed
    repeats: int = 2  # at the least
    commands: bool = False  # the work is done by child processes, and only their memory counts


def row(case: Case) -> list[str]:
    ours, our_memory = measure(case, case.ours)
    if not case.plain:
        return [case.title, _shown(ours, case.unit), "", "", case.target, f"{our_memory:.0f}", ""]
    plain, plain_memory = measure(case, case.plain)
    figures = [_shown(ours, case.unit), _shown(plain, case.unit), f"{ours / plain:.2f}x"]
    return [case.title, *figures, case.target, f"{our_memory:.0f}", f"{plain_memory:.0f}"]


def measure(case: Case, side: Side) -> tuple[float, float]:
    """The amount a second, and the peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        rate, peak = pool.submit(_time, side, case.warm_up, case.repeats), 0.0
        while wait([rate], 0.1).not_done:
            peak = max(peak, sum(memory([process] * (not case.commands) + process.children(recursive=True))))
        return rate.result(), peak


def memory(processes: list[psutil.Process]) -> Iterator[float]:
    """Resident MB of each that is still alive."""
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


def _shown(rate: float, unit: str) -> str:
    if unit in ("ms", "s"):
        return f"{(1000 if unit == 'ms' else 1) / rate:.2f} {unit}"
    return f"{rate:,.{int(rate < 100)}f} {unit}/s"
