"""The `sweep` command."""

from typing import Any

import click

from posecast.cli import options
from posecast.pipeline.datasets import DATASETS

from .train import device, training_flags

sweep_options = options.combine(
    click.argument("recipe"),
    click.option("--dataset", type=click.Choice(list(DATASETS)), help="The dataset to use.  [default: the recipe's]"),
    options.cache,
    options.raw,
    click.option("--out", type=options.FOLDER, help="The folder for the sweep's runs.  [default: runs/RECIPE]"),
    click.option("--minutes", type=float, help="Stop each run after this long; the same command resumes."),
    click.option("--discard-weights", is_flag=True, help="Keep only the scores of a finished run, to save disk."),
    training_flags,
    device,
)


@click.command(epilog="Example: posecast sweep paper-ntu --raw downloads")
@options.combine(sweep_options, options.part)
@click.option("--table", is_flag=True, help="Train nothing; show the runs that have been scored.")
@options.as_json
def sweep(as_json: bool, **flags: Any) -> None:
    """Train and score each point of a grid, over several seeds.

    RECIPE is a TOML file, paper-ntu, paper-pku, controls, controls-demo, fusion-demo, irb-short, irb-long or
    irb-width. With --raw the data is prepared first, by the recipe's [prepare]. A flag for a setting of the grid
    narrows it to that value.
    """
    from posecast.experiments.sweeps import SweepError, sweep

    try:
        options.show(sweep(**options.given(flags)), as_json, str)
    except SweepError as error:
        options.show(error.summary, as_json, str)
        raise
