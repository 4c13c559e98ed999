"""Recipes: settings in a TOML file, under [prepare] and [train], named like the flags."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from posecast.core.errors import SettingsError
from posecast.pipeline.datasets import DATASETS
from posecast.pipeline.preparation import SETTINGS
from posecast.train.settings import TrainSettings

BUILT_IN = Path(__file__).parent
TABLES = ("prepare", "train", "sweep", "grid")


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: {error}") from None


def read_recipe(name: str) -> dict[str, dict[str, Any]]:
    """The tables of a file, or of a built-in recipe."""
    path = built_in_recipes().get(name, Path(name))
    if not path.is_file():
        raise SettingsError(f"recipe {name} is neither a file nor one of {', '.join(built_in_recipes())}")
    recipe = read_toml(path)
    for key, table in recipe.items():
        if key not in TABLES or not isinstance(table, dict):
            raise SettingsError(f"{path}: {key} must stand under one of {', '.join(f'[{t}]' for t in TABLES)}")
    return recipe


def recipe_settings(name: str | None, table: str, dataset: str) -> dict[str, Any]:
    """`[table.dataset]` over `[table]`."""
    values = read_recipe(name).get(table, {}) if name else {}
    shared = {key: value for key, value in values.items() if not (key in DATASETS and isinstance(value, dict))}
    own = {} if dataset in shared else values.get(dataset, {})
    settings = {key.replace("-", "_"): value for key, value in (shared | own).items()}
    known = [item.name for kind in (SETTINGS if table == "prepare" else [TrainSettings]) for item in fields(kind)]
    if unknown := [key for key in settings if key not in known]:
        raise SettingsError(f"{name}: [{table}] has no setting {unknown[0]!r}; there are: {', '.join(known)}")
    return settings
