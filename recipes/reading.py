"""Reading recipes: TOML files whose keys are named like the flags."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posecast.core.errors import SettingsError

TABLES = ("prepare", "train", "sweep", "grid")
# A recipe may hold a table for each of these datasets, such as [train.pku]. Any other nested table is
# passed on as a setting, so that a misspelt name is refused instead of skipped.
DATASET_TABLES = ("ntu", "pku", "h36m", "clips")


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: {error}") from None


def recipe_path(recipe: str | os.PathLike[str]) -> Path:
    """Return the TOML file for `recipe`, which is a built-in recipe's name or a path."""
    path = built_in_recipes().get(os.fspath(recipe), Path(recipe))
    if not path.is_file():
        raise SettingsError(f"recipe {recipe} is neither a file nor one of {', '.join(built_in_recipes())}")
    return path


def recipe_table(recipe: str | os.PathLike[str], table: str) -> dict[str, Any]:
    """Return the recipe's `[table]` as it is written, or an empty dict if the recipe has no such table."""
    tables = read_toml(recipe_path(recipe))
    for key, value in tables.items():
        if key not in TABLES or not isinstance(value, dict):
            raise SettingsError(f"{recipe}: key {key} must be inside one of {', '.join(f'[{t}]' for t in TABLES)}")
    return tables.get(table, {})


def recipe_settings(recipe: str | os.PathLike[str] | None, table: str, dataset: str) -> dict[str, Any]:
    """Return the settings of `[table]`, overridden by those of `[table.dataset]`. The caller checks their names."""
    if not recipe:
        return {}
    values = recipe_table(recipe, table)
    by_dataset = {key: values.pop(key) for key in (dataset, *DATASET_TABLES) if isinstance(values.get(key), dict)}
    settings = merge_settings(_underscored(values), _underscored(by_dataset.get(dataset, {})))
    if "model" in settings:
        settings["model"] = _locate_model(settings["model"], recipe_path(recipe).parent)
    return settings


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge dicts of settings, with later `layers` overriding earlier ones. Nested dicts are merged key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            is_mergeable = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = {**merged[key], **value} if is_mergeable else value
    return merged


def _underscored(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _locate_model(model: Any, folder: Path) -> Any:
    """Look for the file of a model such as `my_model.py:Net` beside the recipe first. A grid has a list of models."""
    if isinstance(model, list):
        return [_locate_model(each, folder) for each in model]
    file = str(model).rpartition(":")[0]
    return str(folder / model) if file.endswith(".py") and (folder / file).is_file() else model
