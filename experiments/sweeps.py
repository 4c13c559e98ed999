"""A grid of runs, each trained or resumed and then scored beside the published figures."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError, SettingsError
from posecast.train.models import model_class
from posecast.train.progress import CHECKPOINT, Progress, is_finished
from posecast.train.run import Run
from posecast.train.runtime.memory import GB
from posecast.train.scoring.scores import evaluate
from posecast.train.settings import choose_settings
from posecast.train.trainer import train

from .grid import Point, Sweep
from .published import published_figures, published_mpjpe
from .results import summarise_seeds, write_result

log = logging.getLogger(__name__)

COPIES_ON_DISK = 4  # of a model's weights: the best, the latest, and Adam's two moments
TYPICAL_IMAGE_SIZE = 1536


def run_points(
    manifest: Manifest,
    plan: Sweep,
    points: Sequence[Point],
    discard_weights: bool,
    minutes: float | None,
    **machine: Any,
) -> list[str]:
    """Train or resume, and score, those that are not done. Returns why some failed. `machine` goes to `train`."""
    cache, name = manifest.folder.parents[1], manifest.folder.name
    left = [point for point in points if not point.is_done()]
    if left:  # what would fail every run is said once
        manifest.readable_shards(manifest.window_stages(left[0].settings.with_features), partial=False)
    if left and not discard_weights:
        _check_disk(manifest, left)
    failures = []
    for number, point in enumerate(left, 1):
        log.info("run %d of %d: %s", number, len(left), point.folder)
        try:
            given = point.spelled_out if (point.folder / "run.json").exists() else point.given
            progress = train(cache, plan.dataset, point.folder, name=name, minutes=minutes, **machine, **given)
            run = Run.open(point.folder)
            scored = {"protocol": plan.protocol, "last_epochs": bool(run.kept_epochs()), **machine}
            scores = evaluate(cache, plan.dataset, point.folder, name=name, **scored)
        except SettingsError:
            raise
        except PosecastError as error:  # one diverged run must not hold back the rest
            failures.append(f"{point.folder.name}: {error}")
            log.error("%s", failures[-1])
            continue
        finished = is_finished(run.folder)
        about = {"variant": point.variant, "stamp": point.stamp, "finished": finished}
        write_result(point.folder, about | _describe(plan, run, progress) | {"scores": scores})
        for path in point.folder.rglob("*.safetensors") if discard_weights and finished else ():
            path.unlink()
    return failures


def collect(plan: Sweep, points: Sequence[Point]) -> dict[str, Any]:
    """The JSON of `posecast sweep`, from the runs that have been scored."""
    results = [result | _by_action(plan, result) for point in points if (result := point.result())]
    table = summarise_seeds(results, plan.at_ms)
    return {"dataset": plan.dataset, "planned": len(points), "table": table, "runs": results}


def _check_disk(manifest: Manifest, points: Sequence[Point]) -> None:
    sizes: dict[str, int] = {}
    for point in points:
        if point.variant not in sizes:
            with torch.device("meta"):
                model = model_class(point.settings.model)(point.settings, manifest.skeleton, TYPICAL_IMAGE_SIZE)
            copies = COPIES_ON_DISK + point.settings.keep_epochs + bool(point.settings.average)
            copies *= 1 + point.settings.fuse_images  # for its twin
            sizes[point.variant] = copies * sum(weights.nbytes for weights in model.parameters())
    needed = sum(sizes[point.variant] for point in points if not (point.folder / CHECKPOINT).exists())
    free = shutil.disk_usage(next(path for path in points[0].folder.absolute().parents if path.exists())).free
    if needed > free:
        raise PosecastError(
            f"the runs in {points[0].folder.parent} need about {needed / GB:.1f} GB, and "
            f"{free / GB:.1f} GB are free: choose another --out, or keep only their scores with --discard-weights"
        )
    log.info("%d runs to do, which will take about %.1f GB of disk", len(points), needed / GB)


def _describe(plan: Sweep, run: Run, progress: Progress) -> dict[str, Any]:
    published, settings = published_figures(run, plan.protocol), run.settings
    ended = [entry for entry in progress.history if entry["epoch"] % 1 == 0] or progress.history[-1:]
    ended = ended[-max(settings.keep_epochs, 1) :]
    shape = {key: getattr(settings, key) for key in ("model", "observed", "future", "width", "seed", "keep_epochs")}
    recipe = choose_settings(plan.dataset, run.preparation, {k: v for k, v in shape.items() if v is not None})
    return {
        "name": run.folder.name,
        "epochs": progress.history[-1]["epoch"] if progress.history else 0,
        "as_published": bool(published) and settings == recipe and progress.epoch == recipe.epochs,
        "losses": {
            key: [fmean(entry[f"{key}_loss"] for entry in ended) if ended else None, published.get("loss", {}).get(key)]
            for key in ("train", "val")
        },
        "published": published,
        "paper": published_mpjpe(run),
    }


def _by_action(plan: Sweep, result: Mapping[str, Any]) -> dict[str, Any]:
    """A run's own table, beside the published figures."""
    scores = result["scores"]
    horizons = [str(ms) for ms in plan.at_ms] or [list(scores["at_ms"])[-1]]
    actions = [action for action in plan.actions or scores["actions"] if action in scores["actions"]]

    def row(figures: Mapping[str, Any], names: list[str]) -> list[float | None]:
        """The mean over `names` at each horizon, where every one of them has a figure."""
        columns = [[figures.get(name, {}).get("at_ms", {}).get(ms) for name in names] for ms in horizons]
        return [fmean(column) if column and None not in column else None for column in columns]

    groups = {action: [action] for action in actions} | {f"mean of these {len(actions)}": actions}
    return {
        "by_action": bool(plan.actions) or scores["mean_over"] == "actions",
        "at_ms": list(map(int, horizons)),
        "rows": {
            title: {"ours": row(scores["per_action"], names), "published": row(result["published"], names)}
            for title, names in groups.items()
        },
        "zero_velocity": row(scores["zero_velocity"]["per_action"], actions),
    }
