"""Compiling inner loops with numba, which needs no C compiler. The machine code is kept on disk."""

from collections.abc import Callable
from typing import Any

import numba

# Sums keep their order and NaN stays NaN, so that results repeat and a diverged run is noticed.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}

Function = Callable[..., Any]


def inner(function: Function) -> Function:
    """For a function that only compiled code calls."""
    return numba.njit(**_OPTIONS)(function)


def compiled(*, parallel: bool = False) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        try:
            return numba.njit(parallel=parallel, cache=True, **_OPTIONS)(function)
        except RuntimeError:  # a read-only install and home leave nowhere to keep the machine code
            return numba.njit(parallel=parallel, **_OPTIONS)(function)

    return decorate
