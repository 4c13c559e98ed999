"""A sweep's plan: a grid of values, expanded into one run for each combination."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import msgspec

from posecast.cache.manifest import Manifest
from posecast.core.errors import SettingsError
from posecast.core.hashing import fingerprint
from posecast.core.settings import flag
from posecast.pipeline.datasets import DATASETS
from posecast.pipeline.preparation import SETTINGS
from posecast.recipes.reading import recipe_settings, recipe_table
from posecast.train.configure import accepts, configure
from posecast.train.models import DEFAULT_MODEL, GATED_MODEL, MODELS
from posecast.train.resuming import started_run
from posecast.train.scoring.protocols import PROTOCOLS, horizons_ms
from posecast.train.settings import Config

from .results import Result, ResultStore

MAX_RUNS = 10_000
MAX_NAME_BYTES = 200  # file systems allow 255
OPTION = "options."  # the prefix that marks a model's option in a flat dict of settings


@dataclass(frozen=True)
class Point:
    """One run of a sweep."""

    folder: Path
    variant: str  # the folder's name without the seed
    config: Config
    store: ResultStore

    @property
    def with_features(self) -> bool:
        return self.config.settings.with_features

    def result(self) -> Result | None:
        return self.store.read(self.folder, self.config)

    def is_done(self) -> bool:
        result = self.result()
        return result is not None and result.finished


class SweepTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """This struct holds the [sweep] table of a recipe."""

    dataset: str
    protocol: str = "all"
    at_ms: tuple[int, ...] = ()  # the columns of the sweep's table
    actions: tuple[str, ...] = ()  # the rows of each run's own table; on h36m, all by default


class Sweep(SweepTable, frozen=True, kw_only=True):
    recipe: str
    out: Path
    grid: dict[str, list[Any]]  # the values to try for settings of `train`
    shared: dict[str, Any]  # the recipe's [train]
    preparation: dict[str, Any]  # the recipe's [prepare]

    def points(self, manifest: Manifest, given: Mapping[str, Any]) -> list[Point]:
        """Return all runs, checked. A `given` setting overrides the recipe's, and narrows the grid to its value."""
        self._check_shards(manifest)
        runs = self._expand(flatten_options(given))
        shared = self._defaults(runs)
        configs = [configure(manifest, shared | settings) for _, settings in runs.values()]
        if any(config.settings.with_features for config in configs):  # so that all runs share their windows
            configs = [configure(manifest, shared | {"with_features": True} | each) for _, each in runs.values()]
        for future in {config.settings.future or 0 for config in configs}:
            horizon_frames(self.at_ms, future, manifest.fps)
        store = ResultStore(manifest, self.protocol)
        return [
            Point(self.out / name, variant, config, store)
            for (name, (variant, _)), config in zip(runs.items(), configs, strict=True)
        ]

    def _expand(self, given: Mapping[str, Any]) -> dict[str, tuple[str, dict[str, Any]]]:
        """Return, for each run's folder name, its variant and its settings.

        A run drops the settings that do not apply to it, such as `iaa_layers` without `iaa`. A setting that applies
        to no run is left in, and `configure` refuses it by name.
        """
        base = {"model": GATED_MODEL} if "iaa" in self.grid else {}  # also for the runs without the gate
        base |= self.shared | dict(given)
        whole = [base | values for values in _combinations(self.grid)]
        narrowed = _combinations({key: [given[key]] if key in given else self.grid[key] for key in self.grid})
        chosen = [base | values for values in narrowed]
        if twice := [key for key in whole[0] if f"{OPTION}{key}" in whole[0]]:
            raise SettingsError(f"{twice[0]} is given both as a setting and among the options; remove one")
        has_own = any(run.get("model", DEFAULT_MODEL) not in MODELS for run in whole)
        used = {key for run in chosen for key in run if _applies(key, run, has_own)}
        used |= {key for run in whole for key in run if key not in given and _applies(key, run, has_own)}
        runs, owners = {}, dict[str, dict[str, Any]]()
        for values, run in zip(narrowed, chosen, strict=True):
            settings = {
                key: run[key]
                for key in run
                if not _is_off(key, run) and (_applies(key, run, has_own) or key not in used)
            }
            own = {key: values[key] for key in values if key in settings}
            name, variant = folder_name(own), folder_name({key: own[key] for key in own if key != "seed"})
            if owners.setdefault(name.casefold(), own) != own:
                raise SettingsError(f"{owners[name.casefold()]} and {own} would share the folder {name}: rename one")
            runs[name] = (variant, _nest_options(settings))
        return runs

    def _defaults(self, names: Mapping[str, object]) -> dict[str, Any]:
        """Return the defaults that keep runs comparable: random weights, and the model that the sweep began with."""
        started = next(filter(None, (started_run(self.out / name) for name in names)), None)
        model = started.settings.model if started and not started.is_own_model else None  # never import a stored name
        return {"init": "none", "model": model}

    def _check_shards(self, manifest: Manifest) -> None:
        known = [item.name for kind in SETTINGS for item in fields(kind)]
        for key, wanted in self.preparation.items():
            if key not in known:
                raise SettingsError(f"{self.recipe}: [prepare] has no {key!r}; there are: {', '.join(known)}")
            if manifest.settings.get(key, wanted) not in (wanted, str(Path(str(wanted)).expanduser().resolve())):
                raise SettingsError(
                    f"{manifest.folder} was prepared with {flag(key)} {manifest.settings[key]}, and the recipe needs "
                    f"{wanted}. Add --raw DOWNLOADS to prepare it the recipe's way, and --name OTHER to keep both."
                )
        if unknown := [action for action in self.actions if action not in manifest.actions]:
            raise SettingsError(f"{self.recipe}: unknown action {unknown[0]!r}; use: {', '.join(manifest.actions)}")


def read_sweep(
    recipe: str | os.PathLike[str] | None,
    dataset: str | None = None,
    out: str | os.PathLike[str] | None = None,
    grid: Mapping[str, Any] | None = None,
) -> Sweep:
    """Read a sweep's recipe. `dataset` overrides the recipe's dataset, and `grid` adds or overrides grid axes."""
    table = {key.replace("-", "_"): value for key, value in recipe_table(recipe, "sweep").items()} if recipe else {}
    try:
        about = msgspec.convert(table | ({"dataset": dataset} if dataset else {}), SweepTable)
    except msgspec.ValidationError as error:
        raise SettingsError(f"the keys of [sweep] are dataset, protocol, at_ms and actions: {error}") from None
    for value, choices in ((about.dataset, DATASETS), (about.protocol, PROTOCOLS)):
        if value not in choices:
            raise SettingsError(f"[sweep] has the unknown value {value!r}: use one of {', '.join(choices)}")
    axes, shared = (flatten_options(recipe_settings(recipe, name, about.dataset)) for name in ("grid", "train"))
    if twice := sorted(axes.keys() & shared.keys()):
        raise SettingsError(f"{recipe}: {twice[0]} stands under both [train] and [grid]; remove one")
    axes |= flatten_options(grid or {})
    if not axes or not all(isinstance(values, list | tuple | range) and values for values in axes.values()):
        raise SettingsError("the grid needs a list of values for each setting, as in seed = [0, 1, 2]")
    if (runs := prod(map(len, axes.values()))) > MAX_RUNS:
        raise SettingsError(f"the grid makes {runs:,} runs, over the limit of {MAX_RUNS:,}")
    return Sweep(
        **msgspec.structs.asdict(about),
        recipe=str(recipe or "sweep"),
        out=Path(out or Path("runs", Path(recipe or "sweep").stem)),
        grid=axes,
        shared=shared,
        preparation=recipe_settings(recipe, "prepare", about.dataset),
    )


def horizon_frames(at_ms: Sequence[int], future: int, fps: float) -> list[int]:
    """Return the future frame, counted from 0, at each horizon in `at_ms`."""
    horizons = horizons_ms(future, fps)
    if unknown := [ms for ms in at_ms if ms not in horizons]:
        raise SettingsError(f"no frame is forecast at {unknown[0]} ms; choose from {', '.join(map(str, horizons))}")
    return [horizons.index(ms) for ms in at_ms]


def folder_name(values: Mapping[str, Any]) -> str:
    """Return a name such as `model=my_model.Net,hidden=64` that is one safe folder on any system."""

    def safe(value: Any) -> str:
        return re.sub(r"[^\w.+-]+", "_", str(getattr(value, "__name__", value))).strip("_.")

    if isinstance(model := values.get("model"), str):
        values = {**values, "model": re.sub(r".*[/\\]", "", model).replace(".py:", ":").replace(":", ".")}
    name = ",".join(f"{safe(key.removeprefix(OPTION))}={safe(value)}" for key, value in values.items()) or "plain"
    if len(name.encode()) > MAX_NAME_BYTES:
        return f"{name.encode()[:MAX_NAME_BYTES].decode(errors='ignore')}-{fingerprint(name)}"
    return name


def flatten_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Turn `{"options": {"hidden": 64}}` into `{"options.hidden": 64}`."""
    if not isinstance(options := settings.get("options", {}), Mapping):
        raise SettingsError(
            "options must be a table, as in options.hidden = 128, or in a grid options.hidden = [64, 128]"
        )
    options = {f"{OPTION}{name}": value for name, value in options.items()}
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= options if key == "options" else {key: value}
    return flat


def _nest_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    options = {key.removeprefix(OPTION): value for key, value in settings.items() if key.startswith(OPTION)}
    return {key: value for key, value in settings.items() if not key.startswith(OPTION)} | {"options": options}


def _combinations(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _is_off(key: str, run: Mapping[str, Any]) -> bool:
    """Return whether `key` is `iaa` or `control` and is unset in `run`. TOML has no null, so "none" means unset."""
    return key in ("iaa", "control") and run.get(key) in (None, "none")


def _applies(key: str, run: Mapping[str, Any], has_own: bool) -> bool:
    model = run.get("model", DEFAULT_MODEL if _is_off("iaa", run) else GATED_MODEL)
    is_gated = not _is_off("iaa", run) and accepts(model, "iaa")
    if key == "iaa_layers":
        return is_gated
    if key == "control":
        return is_gated or (bool(run.get("fuse_images")) and accepts(model, "fuse_images"))
    if has_own and key.startswith(OPTION) and model in MODELS:  # a user's options must not change the baselines
        return False
    return accepts(model, key.removeprefix(OPTION))
