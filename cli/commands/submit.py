"""`submit`: a command with this word before it runs as Slurm jobs."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from posecast.cache.manifest import Manifest
from posecast.cli import options
from posecast.cli.slurm import client
from posecast.cli.slurm.arrays import as_flags, one_device, stage_arrays, where
from posecast.cli.slurm.script import Array
from posecast.cli.slurm.site import read_site
from posecast.cli.slurm.submission import submit as submit_arrays
from posecast.core.devices import Machine
from posecast.core.errors import PosecastError
from posecast.core.hashing import fingerprint
from posecast.pipeline import preparation
from posecast.pipeline.stages.table import STAGES
from posecast.recipes.reading import built_in_recipes, recipe_settings
from posecast.train.progress import is_finished

from . import train as training
from .sweep import read_sweep, sweep_options

log = logging.getLogger(__name__)

OWN_FLAGS = ("cache", "name", "raw", "site", "dry_run", "as_json")
cluster = options.combine(
    click.option(
        "--site", type=click.Path(dir_okay=False, exists=True, path_type=Path), envvar="POSECAST_SITE",
        show_envvar=True, help="Partitions, limits and set-up lines.  [default: slurm.toml, if it is there]",
    ),
    click.option("--dry-run", is_flag=True, help="Print the scripts; submit and store nothing."),
    options.as_json,
)  # fmt: skip


@click.group(epilog="Example: posecast submit prepare ntu --raw downloads --dry-run")
def submit() -> None:
    """Run a stage, a training or a sweep as Slurm jobs, after the stages it needs. Only what is missing is sent."""


class Submission:
    """Stores sources and the preparation's `settings` for the jobs. Takes its own flags out of `flags`."""

    def __init__(self, dataset: str, flags: dict[str, Any], settings: Mapping[str, Any]) -> None:
        cache, name, raw, site, self.dry_run, self.as_json = map(flags.pop, OWN_FLAGS)
        self.site = read_site(site)
        if not self.dry_run:
            client.require("sbatch")
        settle = preparation.plan if self.dry_run else preparation.register
        self.manifest, self.stages = settle(cache, dataset, raw, name, settings, Machine())

    def send(self, stages: Sequence[str], *last: Array) -> None:
        arrays = stage_arrays(self.manifest, self.stages, stages, self.site)
        if arrays[-1].missing and not self.dry_run:
            _fetch_weights(self.manifest, arrays[-1].stages)
        jobs = submit_arrays(self.manifest, [*arrays, *last], self.dry_run)
        if not jobs:
            click.echo("nothing to submit", err=True)
        elif not self.dry_run:
            click.echo(f"{self.manifest.command('status')} follows them", err=True)
        if self.as_json or self.dry_run:
            options.show({"jobs": jobs}, self.as_json, lambda _: "\n".join(job["script"] for job in jobs))


def _fetch_weights(manifest: Manifest, stages: Sequence[str]) -> None:
    """Here, since compute nodes are often offline."""
    from posecast.pipeline.vision import network, weights

    if "features" in stages and not weights.has_encoder(manifest.settings):
        network.load_encoder(manifest.settings, Machine(device="cpu"))
    if "crop" in stages:  # it is among the image stages only if it may use the detector
        try:
            weights.detector_file(manifest.settings)
        except PosecastError as error:
            if manifest.settings["crop_source"] == "detector":
                raise
            log.warning("%s Only clips without a 2D skeleton need it.", error)


def _stage_command(stage: str | None, about: str, kinds: Sequence[Any]) -> None:
    example = f"Example: posecast submit {stage or 'prepare'} ntu --raw downloads"

    @submit.command(stage or "prepare", help=about, epilog=example)
    @options.combine(options.preparation, options.raw, options.recipe, options.settings(*kinds), cluster)
    def run(dataset: str, recipe: str | None, **flags: Any) -> None:
        given = {key: value for key, value in options.given(flags).items() if key not in OWN_FLAGS}
        job = Submission(dataset, flags, recipe_settings(recipe, "prepare", dataset) | given)
        job.send(preparation.wanted_stages(job.manifest, job.stages, stage))


_stage_command(None, "All stages that are not up to date.", preparation.SETTINGS)
for _stage, _kind in STAGES.items():
    _stage_command(_stage, _kind.help, _kind.settings)


@submit.command(epilog="Example: posecast submit train ntu --raw downloads --iaa p1 --out runs/gated")
@options.combine(options.preparation, options.raw, training.run_options, cluster)
def train(dataset: str, out: Path, recipe: str | None, **flags: Any) -> None:
    """One run, on all the GPUs and nodes that the site file gives it. With --raw, a recipe's [prepare] applies."""
    from posecast.train.trainer import settings_for, started_run

    job = Submission(dataset, flags, recipe_settings(recipe if flags["raw"] else None, "prepare", dataset))
    given = recipe_settings(recipe, "train", dataset) | options.given(flags)
    settings = settings_for(
        started_run(out), job.manifest, {key: given[key] for key in given if key not in training.MACHINE}
    )
    run = Array(
        kind="train",
        resources=job.site["train"],
        commands=[["train", dataset, *where(job.manifest), *as_flags({"out": out} | given)]],
        items=[folder := str(out.resolve())],
        missing=frozenset([] if is_finished(out, settings) else [folder]),
        keys=[folder],
    )
    job.send(job.manifest.window_stages(settings.with_features), run)


@submit.command(epilog="Example: posecast submit sweep paper-ntu --raw downloads")
@options.combine(sweep_options, cluster)
def sweep(recipe: str, dataset: str | None, out: Path | None, discard_weights: bool, **flags: Any) -> None:
    """A grid as an array, each run on one GPU. The task that ends last leaves the whole table in OUT/table.txt."""
    plan, out = read_sweep(recipe, dataset, out)
    job = Submission(plan.dataset, flags, recipe_settings(recipe if flags["raw"] else None, "prepare", plan.dataset))
    given = options.given(flags)
    points = plan.points(job.manifest, out, {key: given[key] for key in given if key not in training.MACHINE})
    folders = [str(point.folder.resolve()) for point in points]
    words = [str(Path(recipe).absolute()) if recipe not in built_in_recipes() else recipe, *where(job.manifest)]
    words += as_flags({"dataset": plan.dataset, "out": out} | given) + ["--discard-weights"] * discard_weights
    runs = Array(
        kind="sweep",
        resources=one_device(job.site["train"]),
        commands=[["sweep", *words]],
        items=folders,
        missing=frozenset(folder for folder, point in zip(folders, points, strict=True) if not point.is_done()),
        keys=[fingerprint(folders)],
    )
    job.send(job.manifest.window_stages(points[0].settings.with_features), runs)
