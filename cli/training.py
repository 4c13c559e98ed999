"""`train`, `evaluate` and `sweep`."""

from pathlib import Path
from typing import Any

import click

from ..cache.manifest import SPLITS
from ..pipeline.stage import Machine
from ..train.models import ZERO_VELOCITY
from ..train.protocols import PROTOCOLS
from ..train.settings import PRECISIONS, TrainSettings
from . import options, scores
from .recipe import read_recipe, recipe_settings

device = options.combine(
    options.settings(Machine, only=("device",)),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        help="Of the inner matrix products; auto is bfloat16 where the hardware has it.  [default: auto]",
    ),
)


@click.command(epilog="Example: posecast train ntu --model msr-gcn --iaa p1 --out runs/gated")
@options.preparation
@click.option("--out", type=options.FOLDER, required=True, help="The run folder; one that exists is resumed.")
@options.minutes
@options.recipe
@options.settings(TrainSettings)
@device
@options.partial
def train(dataset: str, cache: Path, out: Path, recipe: str | None, **flags: Any) -> None:
    """Train a forecaster, or resume one. On h36m each model's published recipe replaces the defaults."""
    from ..train.start import train

    train(cache, dataset, out, **recipe_settings(recipe, "train", dataset) | options.given(flags))


@click.command(epilog="Example: posecast evaluate ntu --run runs/gated --split val")
@options.preparation
@click.option("--run", type=options.FOLDER, help="The run to score.")
@click.option("--model", type=click.Choice([ZERO_VELOCITY]), help="Score the baseline alone.")
@click.option("--split", type=click.Choice(SPLITS), default="test", show_default=True)
@click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default="all",
    show_default=True,
    help="Which windows; p8 and p256 are h36m's.",
)
@options.settings(TrainSettings, only=("observed", "future", "with_features"))
@click.option("--last-epochs", is_flag=True, help="Average the scores of the epochs that --keep-epochs kept.")
@device
@options.partial
@options.as_json
def evaluate(dataset: str, cache: Path, run: Path | None, model: str | None, as_json: bool, **flags: Any) -> None:
    """Score a run in millimetres: overall, at each horizon and for each action, beside zero velocity."""
    if bool(run) == bool(model):
        raise click.UsageError(f"give either --run RUN or --model {ZERO_VELOCITY}")
    from ..train.evaluate import evaluate

    options.show(evaluate(cache, dataset, run, **options.given(flags)), as_json, scores.evaluated)


@click.command(epilog="Example: posecast sweep irb-short")
@click.argument("recipe")
@options.cache
@click.option("--out", type=options.FOLDER, help="The folder for its runs.  [default: runs/RECIPE]")
@click.option("--minutes", type=float, help="Stop each run after this long; the same command resumes.")
@options.settings(TrainSettings, only=("epochs", "steps", "batch_size", "blocks", "seed"))
@device
@options.as_json
def sweep(recipe: str, cache: Path, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Train and score each point of a grid. RECIPE is a TOML file, irb-short, irb-long or irb-width."""
    from ..train.sweep import Sweep, sweep

    tables = read_recipe(recipe)
    plan = Sweep.from_recipe(tables)
    settings = recipe_settings(recipe, "train", plan.dataset) | options.given(flags)
    result = sweep(cache, plan, out or Path("runs", Path(recipe).stem), **settings)
    options.show(result, as_json, scores.swept)


COMMANDS = [train, evaluate, sweep]
