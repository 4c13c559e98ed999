"""The datasets that posecast reads: one file and one line in `DATASETS` each."""

from collections.abc import Callable, Mapping
from typing import Any

from posecast.core.errors import SettingsError

from . import clips, h36m, ntu, pku
from .dataset import Dataset

__all__ = ["DATASETS", "DESCRIBED", "Dataset", "load_dataset"]

DATASETS: dict[str, Callable[..., Dataset]] = {
    "ntu": ntu.dataset,
    "pku": pku.dataset,
    "h36m": h36m.dataset,
    "clips": clips.dataset,
}
DESCRIBED = ("clips",)  # made from the user's TOML file


def load_dataset(name: str, description: Mapping[str, Any]) -> Dataset:
    if name not in DATASETS:
        raise SettingsError(f"unknown dataset {name!r}; there are: {', '.join(DATASETS)}")
    return DATASETS[name](description) if name in DESCRIBED else DATASETS[name]()
