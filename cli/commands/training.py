"""`train`, `evaluate` and `sweep`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from posecast.cache.manifest import SPLITS, Manifest
from posecast.cli import options, scores, text
from posecast.core.files import locked, write_atomically
from posecast.core.parts import take_part
from posecast.core.settings import flag
from posecast.pipeline.datasets import DATASETS
from posecast.pipeline.preparation import prepare
from posecast.pipeline.stages.stage import Machine
from posecast.recipes.reading import read_recipe, recipe_settings
from posecast.train.models import ZERO_VELOCITY
from posecast.train.scoring.protocols import PROTOCOLS
from posecast.train.settings import PRECISIONS, TrainSettings

if TYPE_CHECKING:
    from posecast.experiments.grid import Sweep

log = logging.getLogger(__name__)

MACHINE = ("device", "precision", "minutes")  # flags that are no settings of a run
device = options.combine(
    options.settings(Machine, only=("device",)),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        help="Of the inner matrix products; auto is bfloat16 where the hardware has it.  [default: auto]",
    ),
)
scored_windows = options.combine(
    click.option("--split", type=click.Choice(SPLITS), default="test", show_default=True, help="The split to score."),
    click.option(
        "--protocol",
        type=click.Choice(PROTOCOLS),
        default="all",
        show_default=True,
        help="Which windows; p8 and p256 are h36m's.",
    ),
)
run_options = options.combine(
    click.option("--out", type=options.FOLDER, required=True, help="The run folder; one that exists is resumed."),
    options.minutes,
    options.recipe,
    options.settings(TrainSettings),
    device,
)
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


@click.command(epilog="Example: posecast train ntu --out runs/first")
@options.combine(options.preparation, run_options, options.partial)
def train(dataset: str, cache: Path, out: Path, recipe: str | None, **flags: Any) -> None:
    """Train a forecaster, or resume one.

    On h36m each model's own recipe replaces these defaults. The settings in force are printed first.
    """
    from posecast.train.trainer import train

    train(cache, dataset, out, **recipe_settings(recipe, "train", dataset) | options.given(flags))


@click.command(epilog="Example: posecast evaluate ntu --run runs/first --split val")
@options.preparation
@click.option("--run", type=options.FOLDER, help="The run to score.")
@click.option("--model", type=click.Choice([ZERO_VELOCITY]), help="Score the baseline alone.")
@scored_windows
@options.settings(TrainSettings, only=("observed", "future", "with_features"))
@click.option("--last-epochs", is_flag=True, help="Average the scores of the epochs that --keep-epochs kept.")
@device
@options.partial
@options.as_json
def evaluate(dataset: str, cache: Path, run: Path | None, model: str | None, as_json: bool, **flags: Any) -> None:
    """Score a run in millimetres: overall, at each horizon and for each action, beside zero velocity."""
    if bool(run) == bool(model):
        raise click.UsageError(f"give either --run RUN or --model {ZERO_VELOCITY}")
    from posecast.train.scoring.scores import evaluate

    options.show(evaluate(cache, dataset, run, **options.given(flags)), as_json, scores.evaluated)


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
        options.show(collect(plan, points) | {"notes": notes}, as_json, scores.swept)
        return
    for note in notes:
        log.warning("%s", note)
    minutes = machine.pop("minutes")
    failures = run_points(manifest, plan, take_part(points, part), discard_weights, minutes, **options.given(machine))
    narrowed = "".join(f",{key}={flags[key]}" for key in plan.grid if flags.get(key) is not None)
    with locked(out / ".lock"):  # so the task that ends last writes last
        result = collect(plan, points) | {"notes": notes}
        write_atomically(out / f"table{narrowed}.txt", scores.swept(result).encode(errors="replace") + b"\n")
    options.show(result, as_json, scores.swept)
    if failures:
        raise click.ClickException("\n".join([f"{len(failures)} runs failed; all the rest is done.", *failures]))


def read_sweep(recipe: str, dataset: str | None, out: Path | None) -> "tuple[Sweep, Path]":
    """The plan, and the folder for its runs."""
    from posecast.experiments.grid import Sweep

    plan = Sweep.from_recipe(read_recipe(recipe), dataset)
    if plan.dataset not in tuple(DATASETS):
        raise click.UsageError(f"{recipe}: the dataset must be one of {', '.join(DATASETS)}")
    return replace(plan, shared=recipe_settings(recipe, "train", plan.dataset)), out or Path("runs", Path(recipe).stem)


COMMANDS = [train, evaluate, sweep]
