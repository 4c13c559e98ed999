"""The `submit` commands, which run `prepare`, a stage, `train` or `sweep` as Slurm jobs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from posecast.cache.manifest import Manifest
from posecast.cache.missing import find_missing
from posecast.cli import options
from posecast.cli.slurm import client
from posecast.cli.slurm.script import Workload
from posecast.cli.slurm.site import read_site
from posecast.cli.slurm.submission import submit as submit_workloads
from posecast.cli.slurm.workloads import as_flags, one_device, stage_workloads, where
from posecast.core.devices import Machine
from posecast.core.errors import PosecastError
from posecast.core.hashing import fingerprint
from posecast.pipeline import preparation
from posecast.pipeline.datasets import load_dataset
from posecast.pipeline.stages.table import STAGES
from posecast.recipes.reading import built_in_recipes, recipe_settings

from . import train as training
from .sweep import sweep_options

log = logging.getLogger(__name__)

OWN_FLAGS = ("cache", "name", "raw", "site", "dry_run", "as_json")
cluster = options.combine(
    click.option(
        "--site", type=click.Path(dir_okay=False, exists=True, path_type=Path), envvar="POSECAST_SITE",
        show_envvar=True, help="A TOML file of Slurm settings.  [default: slurm.toml, if it is there]",
    ),
    click.option("--dry-run", is_flag=True, help="Print the scripts; submit and store nothing."),
    options.as_json,
)  # fmt: skip


@click.group(epilog="Example: posecast submit prepare ntu --raw downloads --dry-run")
def submit() -> None:
    """Run a stage, a training or a sweep as Slurm jobs, after the stages it needs. Only what is missing is sent."""


class Submission:
    """One call of `submit`. It saves the sources and `settings` in the manifest, and pops `OWN_FLAGS` from `flags`."""

    def __init__(self, dataset: str, flags: dict[str, Any], settings: Mapping[str, Any]) -> None:
        cache, name, raw, site, self.dry_run, self.as_json = map(flags.pop, OWN_FLAGS)
        self.site = read_site(site)
        if not self.dry_run:
            client.require("sbatch")
        store = preparation.plan if self.dry_run else preparation.register
        self.manifest, self.stages = store(cache, dataset, raw, name, settings, Machine())

    def send(self, stages: Sequence[str], *last: Workload) -> None:
        skeletons, images = stage_workloads(self.manifest, self.stages, stages, self.site)
        _warn_of_missing_input(self.manifest, "features" in stages)
        if images.missing and not self.dry_run:
            _fetch_weights(self.manifest.settings, images)
        jobs = submit_workloads(self.manifest, [skeletons, images, *last], self.dry_run)
        if not jobs:
            click.echo("nothing to submit", err=True)
        elif not self.dry_run:
            click.echo(f"{self.manifest.command('status')} shows the jobs' progress", err=True)
        if self.as_json or self.dry_run:
            options.show({"jobs": jobs}, self.as_json, lambda _: "\n".join(job["script"] for job in jobs))


def _warn_of_missing_input(manifest: Manifest, with_features: bool) -> None:
    """Warn of missing files and videos at submission, before the jobs spend days on a part of the data."""
    clips = manifest.usable()
    for line in load_dataset(manifest.dataset, manifest.description).lacks(list(clips)):
        log.warning("Missing from a whole download: %s", line)
    if with_features and (count := sum("video" not in clip["files"] for clip in clips.values())):
        log.warning("%d of %d clips have no video, so they will have no image features.", count, len(clips))
    if missing := replace(find_missing(manifest, with_features), unfinished=0):
        log.warning("%s", missing)


def _fetch_weights(settings: Mapping[str, Any], images: Workload) -> None:
    """Fetch the image networks' weights on the login node, since compute nodes are often offline."""
    from posecast.pipeline.fetching import fetch_backbone
    from posecast.pipeline.vision import weights

    if "features" in images.stages and (images.resources.gpus or not weights.has_encoder(settings)):
        fetch_backbone(settings)
    if "crop" in images.stages:  # `crop` is a GPU stage only if it may use the detector
        try:
            weights.detector_file(settings)
        except PosecastError as error:
            if settings["crop_source"] == "detector":
                raise
            log.warning("%s Only clips without a 2D skeleton need it.", error)


def _run_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if key not in training.MACHINE}


def _stage_command(stage: str | None, about: str, kinds: Sequence[Any]) -> None:
    example = f"Example: posecast submit {stage or 'prepare'} ntu --raw downloads"

    @submit.command(stage or "prepare", help=about, epilog=example)
    @options.combine(options.preparation, options.raw, options.recipe, options.settings(*kinds), cluster)
    def run(dataset: str, recipe: str | None, **flags: Any) -> None:
        given = {key: value for key, value in options.given(flags).items() if key not in OWN_FLAGS}
        job = Submission(dataset, flags, recipe_settings(recipe, "prepare", dataset) | given)
        job.send(preparation.wanted_stages(job.manifest, job.stages, stage))


_stage_command(None, "Submit all stages that are not up to date.", preparation.SETTINGS)
for _stage, _kind in STAGES.items():
    _stage_command(_stage, _kind.help, _kind.settings)


@submit.command(epilog="Example: posecast submit train ntu --raw downloads --iaa p1 --out runs/gated")
@options.combine(options.preparation, options.raw, training.run_options, cluster)
def train(dataset: str, out: Path, recipe: str | None, **flags: Any) -> None:
    """Submit one run, on the GPUs and nodes that the site file gives it. With --raw, a recipe's [prepare] applies."""
    from posecast.train.configure import configure, recipe_keywords
    from posecast.train.resuming import started_run
    from posecast.train.run import is_finished

    job = Submission(dataset, flags, recipe_settings(recipe if flags["raw"] else None, "prepare", dataset))
    given = options.given(flags)
    settings = recipe_keywords(recipe, dataset, _run_settings(given))
    config = configure(job.manifest, settings, started_run(out))
    run = Workload(
        kind="train",
        resources=job.site["train"],
        commands=[["train", dataset, *where(job.manifest), *as_flags({"out": out} | given | settings)]],
        items=[folder := str(out.resolve())],
        missing=frozenset([] if is_finished(out, config.settings) else [folder]),
        keys=[folder],
    )
    job.send(job.manifest.window_stages(config.settings.with_features), run)


@submit.command(epilog="Example: posecast submit sweep paper-ntu --raw downloads")
@options.combine(sweep_options, cluster)
def sweep(recipe: str, dataset: str | None, out: Path | None, discard_weights: bool, **flags: Any) -> None:
    """Submit a grid, each run on one GPU. The task that ends last leaves the whole table in OUT/table.txt."""
    from posecast.experiments.grid import read_sweep
    from posecast.experiments.sweeps import check_disk

    plan = read_sweep(recipe, dataset, out)
    job = Submission(plan.dataset, flags, plan.preparation if flags["raw"] else {})
    given = options.given(flags)
    points = {str(point.folder.resolve()): point for point in plan.points(job.manifest, _run_settings(given))}
    left = {folder: point for folder, point in points.items() if not point.is_done()}
    if left and not discard_weights:  # a task looks only at its own share, while the others fill the disk too
        check_disk(job.manifest, list(left.values()))
    words = [recipe if recipe in built_in_recipes() else str(Path(recipe).absolute()), *where(job.manifest)]
    words += as_flags({"dataset": plan.dataset, "out": plan.out} | given)
    runs = Workload(
        kind="sweep",
        resources=one_device(job.site["train"]),
        commands=[["sweep", *words, *(["--discard-weights"] if discard_weights else [])]],
        items=list(points),
        missing=frozenset(left),
        keys=[fingerprint(list(points))],
    )
    job.send(job.manifest.window_stages(any(point.with_features for point in points.values())), runs)
