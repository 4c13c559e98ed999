"""What decides a training run. Importing this does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ..cache.errors import SettingsError
from ..cache.settings import Settings, flag, setting
from .models import MODELS, ZERO_VELOCITY, model_class

GATE_OPTIONS = ("iaa", "iaa_layers", "control")
SHAPE_OPTIONS = ("iaa", "width", "blocks", "coefficients", "residual")
LENGTH_OPTIONS = ("epochs", "steps")  # the only ones that may change when a run is resumed
PRECISIONS = ("auto", "float32", "bfloat16")
BEST_MODEL = {"h36m": "simlpe"}
PUBLISHED_RECIPES = ("h36m",)  # datasets on which each model is trained as its authors did


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    model: str = setting("traj-gcn", "The forecaster; on h36m the default is simlpe.", choices=tuple(MODELS))
    iaa: str | None = setting(None, "Add the image gate at the start, middle or end.", choices=("p1", "p2", "p3"))
    iaa_layers: int = setting(2, "Layers in each branch of the image gate.", low=1, high=3)
    control: str | None = setting(
        None,
        "Test whether the image helps: the gate without its image, or with the images of other clips.",
        choices=("no-image", "shuffled-images"),
    )
    with_features: bool = setting(False, "Use only windows that have image features; --iaa implies it.")
    observed: int | None = setting(
        None, "Frames that a forecast starts from.  [default: as prepared]", low=1, high=1000
    )
    future: int | None = setting(None, "Frames to forecast.  [default: as prepared]", low=1, high=1000)
    width: int | None = setting(None, "Features for each graph node.  [default: as published]", low=4, high=8192)
    blocks: int | None = setting(None, "Residual blocks.  [default: as published]", low=1, high=1000)
    coefficients: int | None = setting(None, "Cosine coefficients kept.  [default: all]", low=1)
    residual: bool = setting(True, "Whether irb has its residual branch.")
    range_output: bool = setting(
        False, "For msr-gcn: multiply its output by half the data's range, as published, and learn far slower."
    )
    dropout: float = setting(0.2, "Share of activations dropped in training.", high=0.99)
    batch_size: int | None = setting(
        None, "Windows in a step.  [default: 64 on a CPU; on a GPU 2048 for ntu, else 256]", low=2
    )
    learning_rate: float = setting(1e-3, "Adam's first rate.")
    weight_decay: float = setting(0.0, "Adam's L2 penalty.")
    schedule: str = setting(
        "plateau",
        "plateau: rate x 0.1 after 5 epochs without gain, and stop after 11. decay: rate x --decay every "
        "2 epochs. drop: rate / 30 after 30,000 steps.",
        choices=("plateau", "decay", "drop"),
    )
    decay: float = setting(0.96, "Factor of the decay schedule.", high=1)
    epochs: int = setting(200, "Most passes over the training windows.", low=1)
    steps: int | None = setting(None, "Most optimiser steps.  [default: no limit]", low=1)
    keep: str = setting(
        "best", "The weights to keep: of the best validation loss, or the last.", choices=("best", "last")
    )
    keep_epochs: int = setting(0, "Also keep the weights of this many last epochs, to average their scores.")
    seed: int = setting(0, "Seeds the weights, the order of windows and dropout.", high=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.iaa:
            object.__setattr__(self, "with_features", True)

    @property
    def takes_images(self) -> bool:
        return bool(self.iaa) and self.control != "no-image"


def choose_settings(dataset: str, prepared: Mapping[str, Any], given: Mapping[str, Any]) -> TrainSettings:
    """`given` over the model's published recipe, where that applies, over the defaults."""
    defaults = {item.name: item.default for item in fields(TrainSettings)}
    if unknown := sorted(given.keys() - defaults.keys()):
        raise SettingsError(f"unknown setting {unknown[0]!r}; there are: {', '.join(defaults)}")
    values = {"model": BEST_MODEL.get(dataset, defaults["model"])}
    values |= {"observed": prepared["observed"], "future": prepared["future"]}
    asked = TrainSettings(**{**values, **given})
    if asked.model == ZERO_VELOCITY:
        raise SettingsError(f"{ZERO_VELOCITY} has nothing to train: `posecast evaluate --model {ZERO_VELOCITY}`")
    kind = model_class(asked.model)
    for option in SHAPE_OPTIONS:
        if option not in kind.options and getattr(asked, option) != defaults[option]:
            raise SettingsError(f"{asked.model} has no {flag(option)}")
    for option in GATE_OPTIONS:
        if given.get(option) and not asked.iaa:
            raise SettingsError(f"{flag(option)} needs --iaa p1, p2 or p3")
    if dataset in PUBLISHED_RECIPES:
        assert asked.observed and asked.future
        values |= kind.published(asked.observed, asked.future)
    return TrainSettings(**{**values, **given})


def default_batch_size(dataset: str, on_gpu: bool, windows: int) -> int:
    """Halved, down to 16, until an epoch has 32 steps."""
    size = (2048 if dataset == "ntu" else 256) if on_gpu else 64
    while size > 16 and windows < 32 * size:
        size //= 2
    return size
