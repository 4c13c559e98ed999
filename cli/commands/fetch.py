"""The `fetch` command."""

from typing import Any

import click

from posecast.cli import options
from posecast.core.devices import Machine
from posecast.pipeline import preparation
from posecast.pipeline.stages.crop import CropSettings
from posecast.pipeline.stages.features import FeatureSettings
from posecast.recipes.reading import recipe_settings


@click.command(epilog="Example: posecast fetch pku")
@click.argument("dataset", type=click.Choice(["ntu", "pku", "clips"]), required=False)
@options.recipe
@options.settings(
    FeatureSettings, CropSettings, only=("backbone", "backbone_weights", "input_px", "crop_source", "detector")
)
def fetch(dataset: str | None, recipe: str | None, **flags: Any) -> None:
    """Fetch the weights that a dataset needs, or all, so that later jobs need no network."""
    from posecast.pipeline.vision.network import load_detector, load_encoder
    from posecast.pipeline.vision.weights import models_folder

    given = recipe_settings(recipe, "prepare", dataset or "") | options.given(flags)
    source = "skeleton" if dataset == "ntu" and "detector" not in given else "detector"
    settings = preparation.settle({"crop_source": source}, {}, given)
    load_encoder(settings, Machine(device="cpu"))
    click.echo(f"{settings['backbone']} is ready", err=True)
    if settings["crop_source"] in ("detector", "auto"):
        load_detector(settings, Machine(device="cpu"))
        click.echo(f"{settings['detector']} is ready", err=True)
    click.echo(f"Offline nodes need {models_folder()} and, on CUDA, the Hugging Face cache.", err=True)
