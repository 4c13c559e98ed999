"""Fetching the image networks beforehand, for machines that are offline."""

from collections.abc import Mapping
from typing import Any

from posecast.core.devices import Machine
from posecast.recipes.reading import merge_settings, recipe_settings

from .preparation import settle
from .stages.crop import CropSettings
from .vision import network, weights


def fetch(dataset: str | None = None, *, recipe: str | None = None, **settings: Any) -> list[str]:
    """Fetch and convert the networks that `dataset` needs, or all, and return their names.

    Afterwards they load offline, on a CPU and on a GPU. `settings` are named like the flags.
    """
    given = merge_settings(recipe_settings(recipe, "prepare", dataset or ""), settings)
    source = "skeleton" if dataset == "ntu" and "detector" not in given else "detector"
    settings = settle({"crop_source": source}, {}, given)
    fetch_backbone(settings)
    network.load_encoder(settings, Machine(device="cpu"))
    if not CropSettings.pick(settings).may_detect:
        return [settings["backbone"]]
    network.load_detector(settings, Machine(device="cpu"))
    weights.detector_file(settings)  # a GPU needs the checkpoint, even where the converted network is here
    return [settings["backbone"], settings["detector"]]


def fetch_backbone(settings: Mapping[str, Any]) -> None:
    """Download the backbone's PyTorch checkpoint if it is absent. A GPU needs it, rather than the ONNX file."""
    if not weights.has_backbone_file(settings):
        network.build_backbone(settings)
