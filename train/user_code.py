"""A user's own code: importing it, naming the line at which it fails, and telling whether it has changed."""

import ast
import dis
import importlib
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from posecast.core.errors import PosecastError, SettingsError
from posecast.core.hashing import fingerprint


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn an error in the user's code into a message that names its line."""
    try:
        yield
    except PosecastError:
        raise
    except Exception as error:
        frames = [frame for frame in inspect.trace(0) if not _is_library(frame.filename)]
        where = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise SettingsError(f"{what}{where}: {type(error).__name__}: {error}") from error


@contextmanager
def imported(source: str) -> Iterator[Any]:
    """Yield what FILE.py:NAME or MODULE:NAME stands for.

    The modules that a file imports from its own folder are forgotten afterwards. So an edit to one is seen the next
    time, and two models may each have their own `layers.py`.
    """
    where, _, member = source.rpartition(":")
    file = Path(where).expanduser().absolute() if where.endswith(".py") else None
    if file and not file.is_file():
        raise SettingsError(f"--model {source}: there is no file {file}")
    folder, before = file.parent if file else Path.cwd(), set(sys.modules)
    sys.path.insert(0, str(folder))  # as for a script, and for `python -m`
    importlib.invalidate_caches()
    try:
        with explained(f"importing {where} fails"):
            module = _run_file(file) if file else importlib.import_module(where)
        if not hasattr(module, member):
            raise SettingsError(f"--model {source}: {where} defines no {member}")
        yield getattr(module, member)
    finally:
        for name in sys.modules.keys() - before if file else ():
            package, path = name.partition(".")[0], Path(getattr(sys.modules[name], "__file__", None) or folder / name)
            if package not in before and (path == folder / f"{name}.py" or path.is_relative_to(folder / package)):
                del sys.modules[name]
        sys.path.remove(str(folder))


def _run_file(file: Path) -> Any:
    name = f"posecast_own_{file.stem}"
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))  # a cached .pyc could be out of date
    return module


def code_hash(kind: type) -> str:
    """Return a hash of a class, and of the user's own functions, classes and constants that it refers to.

    So a comment, or a change to the script around a model, leaves the hash as it is.
    """
    package, visited = kind.__module__.partition(".")[0], dict[int, Any]()

    def is_users(module: str) -> bool:
        file = getattr(sys.modules.get(module), "__file__", None)
        return module.partition(".")[0] in (package, "__main__") or bool(file and not _is_library(file))

    def describe(value: Any) -> Any:
        value = getattr(value, "fget", getattr(value, "__func__", value))
        if value is None or isinstance(value, int | float | str | Enum):
            return str(value)
        if id(value) in visited:
            return "as above"
        visited[id(value)] = value  # held, so that no other object gets its id
        if isinstance(value, np.ndarray | np.generic | torch.Tensor):
            return str(value.tolist())
        if isinstance(value, list | tuple | set | frozenset):
            return [describe(each) for each in (value if isinstance(value, list | tuple) else sorted(value, key=str))]
        if isinstance(value, Mapping):
            return [(describe(key), describe(member)) for key, member in value.items()]
        if isinstance(value, partial):
            return describe((value.func, value.args, value.keywords))
        if inspect.isclass(value) and is_users(value.__module__):
            members = {k: v for k, v in vars(value).items() if k in ("__init__", "__call__") or k[:2] != "__"}
            return describe((members, value.__bases__))
        if callable(value) and inspect.isfunction(function := inspect.unwrap(value)) and is_users(function.__module__):
            return _source(function), describe(_references(function))
        if not inspect.isclass(value) and (
            is_dataclass(value) or isinstance(value, SimpleNamespace) or is_users(type(value).__module__)
        ):
            return describe((type(value), getattr(value, "__dict__", None)))
        return getattr(value, "__name__", type(value).__name__)  # a library's, whose version is no part of the model

    return fingerprint(describe(kind))


def _source(function: FunctionType) -> str:
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError):  # it was typed at a prompt
        codes = _nested(function.__code__)
        return repr([(c.co_code, c.co_names, [k for k in c.co_consts if not isinstance(k, CodeType)]) for c in codes])


def _references(function: FunctionType) -> dict[str, Any]:
    """Return a function's defaults and what it takes from outside, following `layers.Block` into its module."""
    found = {"defaults": (function.__defaults__, function.__kwdefaults__), **inspect.getclosurevars(function).nonlocals}
    for code in _nested(function.__code__):
        name, value = "", None
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                name, value = step.argval, function.__globals__[step.argval]
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and _is_users_module(value):
                name, value = f"{name}.{step.argval}", getattr(value, step.argval, None)
            elif step.opname != "EXTENDED_ARG":
                value = None
            if value is not None and not inspect.ismodule(value):
                found[name] = value
    return dict(sorted(found.items()))


def _is_users_module(value: Any) -> bool:
    return inspect.ismodule(value) and not _is_library(getattr(value, "__file__", None) or "")


def _nested(code: CodeType) -> list[CodeType]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [code, *(each for constant in inner for each in _nested(constant))]


def _is_library(file: str) -> bool:
    roots = (Path(__file__).parent, Path(torch.__file__).parents[1], Path(inspect.__file__).parent)
    return file.startswith("<frozen") or "site-packages" in file or any(map(Path(file).is_relative_to, roots))
