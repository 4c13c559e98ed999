"""The datasets that posecast reads: one file and one line in `DATASETS` each."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from posecast.core.errors import SettingsError

from .dataset import Dataset

__all__ = ["DATASETS", "Dataset", "describe", "load_dataset"]


class DatasetKind(NamedTuple):
    load: Callable[..., Dataset]  # it takes the description, if there is one
    # For a dataset that its user describes: from the --raw paths and the stored description to the present one.
    describe: Callable[[Sequence[str], Mapping[str, Any]], dict[str, Any]] | None = None


def _lazy(module: str, function: str = "dataset") -> Callable[..., Any]:
    """Import a module of this folder only when its function is called, so that commands start quickly."""
    return lambda *arguments: getattr(import_module(f".{module}", __name__), function)(*arguments)


DATASETS = {
    "ntu": DatasetKind(_lazy("ntu")),
    "pku": DatasetKind(_lazy("pku")),
    "h36m": DatasetKind(_lazy("h36m")),
    "clips": DatasetKind(_lazy("clips"), _lazy("description", "find_description")),
}


def describe(name: str, raw: Sequence[str], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the description of a user's dataset, from clips.toml and the files in `raw`; {} for a published one."""
    kind = _kind(name)
    return kind.describe(raw, stored) if kind.describe else {}


def load_dataset(name: str, description: Mapping[str, Any]) -> Dataset:
    kind = _kind(name)
    return kind.load(description) if kind.describe else kind.load()


def _kind(name: str) -> DatasetKind:
    if name not in DATASETS:
        raise SettingsError(f"unknown dataset {name!r}; there are: {', '.join(DATASETS)}")
    return DATASETS[name]
