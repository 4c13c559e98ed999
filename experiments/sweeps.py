"""Running a sweep: each point of its grid is trained or resumed, and then scored."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from posecast.cache.manifest import DEFAULT_NAME, Manifest
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import locked, write_atomically, writing
from posecast.core.parts import take_part
from posecast.pipeline import prepare
from posecast.train import Run, evaluate, train
from posecast.train.configure import parameter_count
from posecast.train.resuming import differences, is_past, started_run
from posecast.train.runtime.memory import GB
from posecast.train.storage.tensors import CHECKPOINT

from .grid import Point, flatten_options, folder_name, read_sweep
from .published import describe_run
from .summary import summarise_sweep
from .table_formats import Summary

log = logging.getLogger(__name__)

BUDGET = {"epochs", "steps"}
COPIES_ON_DISK = 4  # of a model's weights: the best, the latest, and Adam's two moments
BYTES_A_WEIGHT, TYPICAL_IMAGE_SIZE = 4, 1536


class SweepError(PosecastError):
    """Some runs of a sweep failed. `summary` is what `sweep` would have returned for the other runs."""

    summary: Summary


def sweep(
    recipe: str | os.PathLike[str] | None = None,
    *,
    dataset: str | None = None,
    grid: Mapping[str, Any] | None = None,
    cache: str | os.PathLike[str] = "shards",
    name: str = DEFAULT_NAME,
    raw: Sequence[str | os.PathLike[str]] = (),
    out: str | os.PathLike[str] | None = None,
    part: str | None = None,
    table: bool = False,
    discard_weights: bool = False,
    minutes: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> Summary:
    """Train and score each point of a grid, and return the JSON of `posecast sweep`. Printed, it shows the table.

    `recipe` is a TOML file or a built-in name. Without one, give `dataset` and a `grid` such as
    `{"model": [Net, "simlpe"], "options": {"hidden": [64, 128]}, "seed": [0, 1, 2]}`. `settings` are those of `train`:
    they override the recipe's, and narrow the grid. Where the grid has a model of yours, `options` apply only to it.
    The runs go into `out`, by default `runs/RECIPE`, and the same call resumes them.

    `raw` names downloads to prepare first, with the recipe's [prepare]. `part="I/N"` trains one share of the runs.
    `table` trains nothing, and only returns the stored scores.
    `minutes` limits each run. `discard_weights` keeps only the scores of finished runs. A run that fails does not stop
    the others; a `SweepError` names it at the end.
    """
    if table and (raw or part or discard_weights or minutes):
        raise SettingsError("--table only shows scores: leave out --raw, --part, --discard-weights and --minutes")
    plan = read_sweep(recipe, dataset, out, grid)
    if raw:
        prepare(cache, plan.dataset, raw, name=name, device=device, **plan.preparation)
    manifest = Manifest.open(cache, plan.dataset, name)
    given = flatten_options({key: value for key, value in settings.items() if value is not None})
    points = plan.points(manifest, given)
    if table:
        return summarise_sweep(plan, manifest, points)

    own = take_part(points, part)
    left = [point for point in own if not point.is_done()]
    if left:  # refuse unreadable shards, changed settings or a full disk before the first run starts
        manifest.readable_shards(manifest.window_stages(any(point.with_features for point in left)), partial=False)
        for point in left:
            _check_resumable(point)
        if not discard_weights:
            check_disk(manifest, left)
    failures = []
    for point in own:
        try:
            if point in left:
                log.info("run %d of %d: %s", left.index(point) + 1, len(left), point.folder)
                _train_and_score(point, minutes, device, precision)
            if discard_weights and point.is_done():
                Run.open(point.folder).discard_weights()
        except SettingsError:
            raise
        except PosecastError as error:  # one diverged run must not hold back the rest
            failures.append(f"{point.folder.name}: {error}")
            log.error("%s", failures[-1])

    narrowed = {key: given[key] for key in plan.grid if key in given}
    path = plan.out / (f"table,{folder_name(narrowed)}.txt" if narrowed else "table.txt")
    with locked(plan.out / ".lock"):  # so the task that ends last writes last
        summary = summarise_sweep(plan, manifest, points)
        write_atomically(path, f"{summary}\n".encode(errors="replace"))
    if failures:
        failed = SweepError("\n".join([f"{len(failures)} of the runs failed; the others are done.", *failures]))
        failed.summary = summary
        raise failed
    return summary


def _check_resumable(point: Point) -> None:
    run = started_run(point.folder)
    if not run:
        return
    changed = {key: values for key, values in differences(run, point.config).items() if key not in BUDGET}
    if "model_code" in changed:
        raise SettingsError(f"{run.folder} was trained with other code than its model has now: choose a new --out")
    if changed:
        told = "; ".join(f"{key} was {was}, and is now {now}" for key, (was, now) in changed.items())
        raise SettingsError(f"{run.folder} has other settings ({told}): give the earlier ones, or choose a new --out")
    if is_past(run, point.config.settings):
        raise SettingsError(
            f"{run.folder} has trained for {run.progress().step:,} steps, which is more than this sweep allows: "
            "give the longer --steps or --epochs, or choose a new --out"
        )


def _set_aside(point: Point) -> None:
    """Move a run to `earlier/` if resuming it would give another result than training `point` from the start.

    The cycle schedule and the span of the EMA depend on the budget, so a short trial is not the start of a long run.
    A run whose weights were discarded can neither go on nor be scored on new test clips.
    """
    run = started_run(point.folder)
    if not run:
        return
    follows_budget = run.settings.schedule == "cycle" or run.settings.average
    is_discarded = run.progress().step and not run.has_weights and not (run / CHECKPOINT).exists()
    if not (run.length_changes or is_discarded or (follows_budget and differences(run, point.config))):
        return
    with locked(run.folder / ".lock", f"another job is training {run.folder}: wait for it, or choose a new --out"):
        names = (run.folder.parent / "earlier" / str(number) / run.folder.name for number in count(1))
        target = next(path for path in names if not path.exists())
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        run.folder.rename(target)
    log.info("starting again, since the earlier run cannot be carried on; it is now %s", target)


def _train_and_score(point: Point, minutes: float | None, device: str, precision: str) -> None:
    manifest, protocol = point.store.manifest, point.store.protocol
    cache, dataset = manifest.folder.parents[1], manifest.dataset
    where: dict[str, Any] = {"name": manifest.folder.name, "device": device, "precision": precision}
    _set_aside(point)
    run = train(cache, dataset, point.folder, minutes=minutes, **where, **point.config.keywords)
    scores = evaluate(cache, dataset, run, protocol=protocol, last_epochs=bool(run.kept_epochs()), **where)
    point.store.write(point.folder, point.config, describe_run(run, manifest, scores))


def check_disk(manifest: Manifest, points: Sequence[Point]) -> None:
    """Refuse runs whose weights will not fit on the disk."""
    sizes = {}
    for variant, config in {point.variant: point.config for point in points}.items():
        copies = COPIES_ON_DISK + config.settings.keep_epochs + (1 if config.settings.average else 0)
        runs = 2 if config.settings.fuse_images else 1  # --fuse-images also trains a run without the image
        parameters = parameter_count(manifest, config, TYPICAL_IMAGE_SIZE if config.takes_images else 0)
        sizes[variant] = runs * copies * parameters * BYTES_A_WEIGHT
    needed = sum(sizes[point.variant] for point in points if not any(point.folder.glob("*.safetensors")))
    out = points[0].folder.absolute().parent
    free = shutil.disk_usage(next(filter(Path.exists, (out, *out.parents)))).free
    if needed > free:
        raise PosecastError(
            f"the runs in {out} need about {needed / GB:.1f} GB, and {free / GB:.1f} GB are free: "
            "choose another --out, or keep only their scores with --discard-weights"
        )
    log.info("runs to do: %d, which will take about %.2g GB of disk", len(points), needed / GB)
