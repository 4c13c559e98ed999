"""The `sweep` command."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from posecast.cache.manifest import Manifest
from posecast.cli import comparisons, options, text
from posecast.core.files import locked, write_atomically
from posecast.core.parts import take_part
from posecast.core.settings import flag
from posecast.pipeline.datasets import DATASETS
from posecast.pipeline.preparation import prepare
from posecast.recipes.reading import recipe_settings, recipe_table
from posecast.train.settings import TrainSettings

from .train import MACHINE, device

if TYPE_CHECKING:
    from posecast.experiments.grid import Sweep

log = logging.getLogger(__name__)

sweep_options = options.combine(
    click.argument("recipe"),
    click.option("--dataset", type=click.Choice(list(DATASETS)), help="In place of the recipe's."),
    options.cache,
    options.raw,
    click.option("--out", type=options.FOLDER, help="The folder for its runs.  [default: runs/RECIPE]"),
    click.option("--minutes", type=float, help="Stop each run after this long; the same command resumes."),
    click.option("--discard-weights", is_flag=True, help="Keep only the scores of a finished run, to save disk."),
    options.settings(TrainSettings),
    device,
)


@click.command(epilog="Example: posecast sweep paper-ntu --raw downloads")
@options.combine(sweep_options, options.part)
@click.option("--table", is_flag=True, help="Train nothing; show the runs that have been scored.")
@options.as_json
def sweep(
    recipe: str,
    dataset: str | None,
    cache: Path,
    name: str,
    raw: tuple[str, ...],
    out: Path | None,
    discard_weights: bool,
    part: str | None,
    table: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Train and score each point of a grid, and give the mean and deviation over seeds.

    RECIPE is a TOML file, paper-ntu, paper-pku, controls, controls-demo, fusion-demo, irb-short, irb-long or
    irb-width. With --raw the data is prepared first, by the recipe's [prepare]. A flag for a setting of the grid
    narrows it.
    """
    from posecast.experiments.sweeps import collect, run_points

    plan, out = read_sweep(recipe, dataset, out)
    preparing = recipe_settings(recipe, "prepare", plan.dataset)
    if raw:
        click.echo(text.prepared(*prepare(cache, plan.dataset, raw, name=name, **preparing)), err=True)
    manifest = Manifest.open(cache, plan.dataset, name)
    machine = {key: flags.pop(key) for key in MACHINE}
    points = plan.points(manifest, out, options.given(flags))
    notes = [
        f"The shards have {flag(key)} {manifest.settings[key]}, and the recipe {value}: --raw prepares them its way."
        for key, value in preparing.items()
        if manifest.settings[key] != value and not key.endswith(("detector", "backbone", "weights"))
    ]
    if table:
        options.show(collect(plan, points) | {"notes": notes}, as_json, comparisons.swept)
        return
    for note in notes:
        log.warning("%s", note)
    minutes = machine.pop("minutes")
    failures = run_points(manifest, plan, take_part(points, part), discard_weights, minutes, **options.given(machine))
    narrowed = "".join(f",{key}={flags[key]}" for key in plan.grid if flags.get(key) is not None)
    with locked(out / ".lock"):  # so the task that ends last writes last
        result = collect(plan, points) | {"notes": notes}
        write_atomically(out / f"table{narrowed}.txt", comparisons.swept(result).encode(errors="replace") + b"\n")
    options.show(result, as_json, comparisons.swept)
    if failures:
        raise click.ClickException("\n".join([f"{len(failures)} runs failed; all the rest is done.", *failures]))


def read_sweep(recipe: str, dataset: str | None, out: Path | None) -> "tuple[Sweep, Path]":
    """The plan, and the folder for its runs."""
    from posecast.experiments.grid import Sweep

    plan = Sweep.from_recipe({table: recipe_table(recipe, table) for table in ("sweep", "grid")}, dataset)
    if plan.dataset not in tuple(DATASETS):
        raise click.UsageError(f"{recipe}: the dataset must be one of {', '.join(DATASETS)}")
    return replace(plan, shared=recipe_settings(recipe, "train", plan.dataset)), out or Path("runs", Path(recipe).stem)
