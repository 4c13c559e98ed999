"""The `fetch` command."""

from typing import Any

import click

from posecast.cli import options
from posecast.pipeline.stages.crop import CropSettings
from posecast.pipeline.stages.features import FeatureSettings


@click.command(epilog="Example: posecast fetch pku")
@click.argument("dataset", type=click.Choice(["ntu", "pku", "clips"]), required=False)
@options.recipe
@options.settings(
    FeatureSettings, CropSettings, only=("backbone", "backbone_weights", "input_px", "crop_source", "detector")
)
def fetch(dataset: str | None, recipe: str | None, **flags: Any) -> None:
    """Fetch the weights that a dataset needs, or all, so that later jobs need no network."""
    from posecast.pipeline.fetching import fetch
    from posecast.pipeline.vision.weights import models_folder

    for name in fetch(dataset, recipe=recipe, **options.given(flags)):
        click.echo(f"{name} is ready", err=True)
    click.echo(f"Offline nodes need {models_folder()} and, on CUDA, the Hugging Face cache.", err=True)
