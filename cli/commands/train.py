"""`train` and `evaluate`."""

from pathlib import Path
from typing import Any

import click

from posecast.cache.manifest import SPLITS
from posecast.cli import options, scores
from posecast.core.devices import Machine
from posecast.recipes.reading import recipe_settings
from posecast.train.models import ZERO_VELOCITY
from posecast.train.scoring.protocols import PROTOCOLS
from posecast.train.settings import PRECISIONS, TrainSettings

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


COMMANDS = [train, evaluate]
