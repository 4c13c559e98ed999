"""The errors published in the inception and image-assisted attention papers, looked up for comparable runs."""

import tomllib
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from posecast.cache.manifest import Manifest
from posecast.train.configure import configure
from posecast.train.resuming import differences
from posecast.train.run import Run

from .results import Result

ARCHITECTURE = ("width", "blocks", "coefficients", "residual")


def describe_run(run: Run, manifest: Manifest, scores: dict[str, Any]) -> Result:
    """Return a run's scores and losses, with the published results for the same model."""
    progress, settings = run.progress(), run.settings
    published = published_figures(run, manifest, scores["protocol"])
    kept_epochs = [row for row in progress.history if row["epoch"] % 1 == 0][::-1][: settings.keep_epochs]
    last = kept_epochs or progress.history[-1:]
    return Result(
        finished=run.is_finished,
        epochs=progress.history[-1]["epoch"] if progress.history else 0,
        as_published=bool(published) and progress.epoch == settings.epochs and not _changes(run, manifest) - {"width"},
        losses={
            key: (fmean(row[f"{key}_loss"] for row in last) if last else None, published.get("loss", {}).get(key))
            for key in ("train", "val")
        },
        published=published,
        paper=published_mpjpe(run, manifest),
        scores=scores,
    )


def published_figures(run: Run, manifest: Manifest, protocol: str) -> dict[str, Any]:
    """Return the inception paper's `{action: {"at_ms": ...}}` and `"loss"` for this model and protocol, or {}."""
    settings = run.settings
    model = (settings.model, run.options.get("width"), settings.future)
    tables = [table for table in _printed()["table"] if (table["model"], table.get("width"), table["future"]) == model]
    if not tables or (run.dataset, protocol, settings.observed) != ("h36m", "p8", 10):
        return {}
    if _changes(run, manifest) & {"iaa", "blocks", "residual"}:
        return {}
    (table,) = tables
    horizons = list(map(str, table["at_ms"]))
    figures = {name: {"at_ms": dict(zip(horizons, row, strict=True))} for name, row in table["errors"].items()}
    return figures | ({"loss": table["loss"]} if "loss" in table else {})


def published_mpjpe(run: Run, manifest: Manifest) -> float | None:
    """Return the image-assisted attention paper's MPJPE for the run's model and gate, or None if it has none."""
    settings, options = run.settings, run.options
    variants = _printed()["mpjpe"].get(run.dataset, {}).get(settings.model)
    if not variants or (settings.observed, settings.future) != (12, 30):
        return None
    if _changes(run, manifest) & {*ARCHITECTURE, "control"}:
        return None
    return variants[options["iaa"]][options["iaa_layers"] - 1] if options["iaa"] else variants["plain"]


def _changes(run: Run, manifest: Manifest) -> set[str]:
    """Return the settings in which a run of a built-in model departs from that model's recipe."""
    same = {key: getattr(run.settings, key) for key in ("model", "observed", "future", "seed", "keep_epochs")}
    return set(differences(run, configure(manifest, same)))


@cache
def _printed() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
