"""Compiling inner loops with numba, which needs no C compiler. The machine code is kept on disk."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba

# Sums keep their order and NaN stays NaN, so that results repeat and a diverged run is noticed.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}

Function = Callable[..., Any]


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return numba.njit(**_OPTIONS)(function)


def compiled(*, parallel: bool = False) -> Callable[[Function], Function]:
    """Compile a function with numba at its first call. If the disk cache cannot be written, it is not used."""

    def decorate(function: Function) -> Function:
        def compile_it(cache: bool) -> Function:
            return numba.njit(parallel=parallel, cache=cache, **_OPTIONS)(function)

        try:
            chosen = compile_it(cache=True)
        except RuntimeError:  # neither the installation nor the home folder is writable
            chosen = compile_it(cache=False)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            nonlocal chosen
            try:
                return chosen(*arguments)
            except OSError:  # a full quota; compiled code itself touches no file
                chosen = compile_it(cache=False)
                return chosen(*arguments)

        return call

    return decorate
