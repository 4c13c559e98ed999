"""`python -m posecast.train.pretraining TAKES` trains the shipped weights again."""

import logging
from dataclasses import replace
from pathlib import Path

import click

from posecast.core.errors import PosecastError
from posecast.train.run import PRETRAINED

from .loop import SETTINGS, pretrain
from .package import write_run


@click.command()
@click.argument("takes", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=PRETRAINED, help="The run folder.")
@click.option("--steps", type=click.IntRange(1), default=SETTINGS.steps, show_default=True, help="Optimiser steps.")
def main(takes: Path, out: Path, steps: int) -> None:
    """Train on the CMU takes in the folder TAKES, and by default replace the weights in the package."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("posecast").setLevel(logging.INFO)
    settings = replace(SETTINGS, steps=steps)
    try:
        *_, (model, progress) = pretrain(takes, settings)
        write_run(model, settings, progress, takes, out)
    except PosecastError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"wrote {out}", err=True)


if __name__ == "__main__":
    main()
