"""A grid of runs, each trained or resumed and then scored beside the published figures."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from ..cache.errors import SettingsError
from ..cache.manifest import DEFAULT_NAME, Manifest
from .evaluate import evaluate
from .progress import Progress
from .protocols import PROTOCOLS
from .published import published_figures
from .run import Run
from .settings import choose_settings
from .start import train

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    dataset: str
    grid: dict[str, list[Any]]  # values to try for settings of `train`
    protocol: str = "all"
    at_ms: list[int] = field(default_factory=list)  # the table's columns; by default the last horizon
    actions: list[str] = field(default_factory=list)  # its rows; by default all

    @classmethod
    def from_recipe(cls, tables: Mapping[str, Mapping[str, Any]]) -> Self:
        grid = {key.replace("-", "_"): values for key, values in tables.get("grid", {}).items()}
        try:
            plan = cls(grid=grid, **tables.get("sweep", {}))
        except TypeError:
            raise SettingsError("[sweep] needs dataset, and may have protocol, at_ms and actions") from None
        if not grid or not all(isinstance(values, list) and values for values in grid.values()):
            raise SettingsError("[grid] needs a list of values for each setting, as in seed = [0, 1, 2]")
        if plan.protocol not in PROTOCOLS or not isinstance(plan.at_ms, list) or not isinstance(plan.actions, list):
            raise SettingsError(f"[sweep] takes lists for at_ms and actions, and a protocol of {', '.join(PROTOCOLS)}")
        return plan


def sweep(
    cache: str | os.PathLike[str],
    plan: Sweep,
    out: Path,
    *,
    name: str = DEFAULT_NAME,
    minutes: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> dict[str, Any]:
    """The JSON of `posecast sweep`. `settings` apply to every run."""
    manifest = Manifest.open(cache, plan.dataset, name)
    points = [dict(zip(plan.grid, values, strict=True)) for values in product(*plan.grid.values())]
    for point in points:  # TOML has no null, so "none" stands for the model without the gate
        if point.get("iaa") == "none":
            del point["iaa"]
            point.pop("iaa_layers", None)
    points = [point for number, point in enumerate(points) if point not in points[:number]]
    chosen = [choose_settings(plan.dataset, manifest.settings, settings | point) for point in points]
    if any(one.with_features for one in chosen):  # models are compared on the same windows
        settings["with_features"] = True
    for one in chosen:
        horizons = [round(1000 * k / manifest.fps) for k in range(1, max(one.future or 0, 1) + 1)]
        if unknown := [ms for ms in plan.at_ms if ms not in horizons] + [
            a for a in plan.actions if a not in manifest.actions
        ]:
            raise SettingsError(f"[sweep] asks for {unknown[0]!r}, which is no action and none of {horizons} ms")

    runs = []
    for point in points:
        folder = out / (",".join(f"{key}={value}" for key, value in point.items()) or "plain")
        log.info("%s", folder)
        progress = train(
            cache,
            plan.dataset,
            folder,
            name=name,
            minutes=minutes,
            device=device,
            precision=precision,
            **settings | point,
        )
        run = Run.open(folder)
        last_epochs = bool(run.epoch_weights())
        scores = evaluate(
            cache,
            plan.dataset,
            folder,
            name=name,
            protocol=plan.protocol,
            last_epochs=last_epochs,
            device=device,
            precision=precision,
        )
        runs.append(_compare(plan, run, progress, scores))
    return {"dataset": plan.dataset, "runs": runs}


def _compare(plan: Sweep, run: Run, progress: Progress, scores: dict[str, Any]) -> dict[str, Any]:
    published = published_figures(run, plan.protocol)
    horizons = [str(ms) for ms in plan.at_ms] or [list(scores["at_ms"])[-1]]
    actions = [action for action in plan.actions or scores["actions"] if action in scores["actions"]]

    def row(figures: Mapping[str, Any], names: list[str]) -> list[float | None]:
        """The mean over `names` at each horizon, where every one of them has a figure."""
        columns = [[figures.get(name, {}).get("at_ms", {}).get(ms) for name in names] for ms in horizons]
        return [fmean(column) if column and None not in column else None for column in columns]

    groups = {action: [action] for action in actions} | {f"mean of these {len(actions)}": actions}
    ended = [entry for entry in progress.history if entry["epoch"] % 1 == 0] or progress.history[-1:]
    ended = ended[-max(run.settings.keep_epochs, 1) :]
    settings = run.settings
    shape = {key: getattr(settings, key) for key in ("model", "observed", "future", "width", "seed", "keep_epochs")}
    recipe = choose_settings(plan.dataset, run.preparation, {k: v for k, v in shape.items() if v is not None})
    return {
        "name": run.folder.name,
        "epochs": progress.history[-1]["epoch"] if progress.history else 0,
        "as_published": bool(published) and settings == recipe and progress.epoch == recipe.epochs,
        "at_ms": list(map(int, horizons)),
        "rows": {
            title: {"ours": row(scores["per_action"], names), "published": row(published, names)}
            for title, names in groups.items()
        },
        "zero_velocity": row(scores["zero_velocity"]["per_action"], actions),
        "losses": {
            key: [fmean(entry[f"{key}_loss"] for entry in ended) if ended else None, published.get("loss", {}).get(key)]
            for key in ("train", "val")
        },
        "scores": scores,
    }
