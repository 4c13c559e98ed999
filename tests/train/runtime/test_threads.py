import os
from types import SimpleNamespace

import pytest
import torch

from posecast.train.runtime import threads


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Four cores of five, and a function that lets 2 s pass and returns the number of threads that is then chosen."""
    state = SimpleNamespace(now=0, own=0, user=0, nice=0, threads=4)

    def write():
        rows = [f"cpu{core} {state.user * 25} {state.nice * 25} 0 0" for core in range(4)]
        (tmp_path / "stat").write_text("\n".join(["cpu 9 9 9 9", *rows, f"cpu4 {state.now * 100} 0 0 0"]))

    def after(chooser, own, others=0, background=0):
        state.now, state.own = state.now + 2, state.own + 2 * own
        state.user, state.nice = state.user + 2 * (own + others), state.nice + 2 * background
        write()
        chooser.adjust()
        return state.threads

    write()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "CPU_TIMES", tmp_path / "stat")
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: state.now, process_time=lambda: state.own))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    monkeypatch.setattr(os, "nice", lambda _: 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: state.threads)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: setattr(state, "threads", count))
    return after


def test_threads_follow_the_cores_that_other_programs_leave(machine):
    chooser = threads.Threads()
    assert machine(chooser, own=4) == 4
    assert machine(chooser, own=3, others=1) == 3
    assert machine(chooser, own=0, others=4) == 1
    assert machine(chooser, own=1, background=3) == 4
    assert machine(chooser, own=2, others=2) == 2
    chooser.close()
    assert torch.get_num_threads() == 4


def test_omp_num_threads_fixes_the_count(machine, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert machine(threads.Threads(), own=1, others=3) == 4
