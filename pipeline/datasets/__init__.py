"""The datasets that posecast reads: one file and one line in `DATASETS` each."""

from ...cache.errors import SettingsError
from . import h36m, ntu
from .dataset import Dataset

__all__ = ["DATASETS", "Dataset", "load_dataset"]

DATASETS = {"ntu": ntu.dataset, "h36m": h36m.dataset}


def load_dataset(name: str) -> Dataset:
    if name not in DATASETS:
        raise SettingsError(f"unknown dataset {name!r}; there are: {', '.join(DATASETS)}")
    return DATASETS[name]()
