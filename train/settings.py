"""What decides a training run. Importing this does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from posecast.core.errors import SettingsError
from posecast.core.settings import Settings, flag, setting

from .models import MODELS, ZERO_VELOCITY, model_class

GATE_OPTIONS = ("iaa", "iaa_layers", "control")
MODEL_OPTIONS = ("iaa", "width", "blocks", "coefficients", "residual", "fuse_images", "nearness")
LENGTH_OPTIONS = ("epochs", "steps")  # the only ones that may change when a run is resumed
PRECISIONS = ("auto", "float32", "bfloat16")
BEST_MODEL, GATED_MODEL = "joint-mixer", "traj-gcn"  # the defaults without and with --iaa
AUGMENTATIONS = ("mirror", "turn", "resize", "stretch", "tempo", "reverse")
PUBLISHED_RECIPES = ("h36m",)  # datasets on which each model is trained as its authors did
# How the best model is trained. Human3.6M has long takes with little noise, and the same bones throughout.
RECIPE: dict[str, Any] = {
    "epochs": 40,
    "schedule": "cycle",
    "learning_rate": 5e-3,
    "weight_decay": 0.15,
    "dropout": 0.3,
}
RECIPE |= {"average": 0.1, "augment": "mirror+turn+resize+tempo+stretch"}
H36M_RECIPE = RECIPE | {"epochs": 10, "learning_rate": 4e-3, "dropout": 0.2, "observed": 50, "width": 96}
H36M_RECIPE |= {"weight_decay": 0.05, "nearness": 1.4, "augment": "mirror+turn+resize+tempo+reverse"}
BEST_BATCH = 128


def _varying(name: str, default: Any, about: str, **rules: Any) -> Any:
    """A setting for which the best model has a default of its own."""
    return setting(default, f"{about}  [default: {RECIPE[name]} for {BEST_MODEL}, else {default}]", **rules)


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    model: str = setting(
        GATED_MODEL, f"The forecaster.  [default: {BEST_MODEL}; with --iaa, {GATED_MODEL}]", choices=tuple(MODELS)
    )
    fuse_images: bool = setting(False, f"For {BEST_MODEL}: learn to forecast both with the image and without.")
    iaa: str | None = setting(None, "Add the image gate at the start, middle or end.", choices=("p1", "p2", "p3"))
    iaa_layers: int = setting(2, "Layers in each branch of the image gate.", low=1, high=3)
    control: str | None = setting(
        None,
        "Test whether the image helps: the gate without its image, or the images of other clips.",
        choices=("no-image", "shuffled-images"),
    )
    with_features: bool = setting(False, "Use only windows that have image features; --iaa and --fuse-images imply it.")
    observed: int | None = setting(
        None, "Frames that a forecast starts from.  [default: as prepared]", low=1, high=1000
    )
    future: int | None = setting(None, "Frames to forecast.  [default: as prepared]", low=1, high=1000)
    width: int | None = setting(
        None, "Features for each joint or graph node.  [default: the model's]", low=4, high=8192
    )
    blocks: int | None = setting(None, "Residual blocks.  [default: the model's]", low=1, high=1000)
    coefficients: int | None = setting(
        None, "Cosine coefficients, or joint-mixer's curves.  [default: the model's]", low=1
    )
    residual: bool = setting(True, "Whether irb has its residual branch.")
    range_output: bool = setting(
        False, "For msr-gcn: multiply its output by half the data's range, as published, and learn far slower."
    )
    nearness: float = setting(1.0, f"For {BEST_MODEL}: its loss weighs frame k by 1 / k to this power.", high=4)
    dropout: float = _varying("dropout", 0.2, "Share of activations dropped in training.", high=0.99)
    batch_size: int | None = setting(
        None,
        "Windows in a step.  [default: 128 for joint-mixer; else 64 on a CPU, and on a GPU 256, or 2048 for ntu]",
        low=2,
    )
    learning_rate: float = _varying("learning_rate", 1e-3, "Adam's highest rate.")
    weight_decay: float = _varying("weight_decay", 0.0, "Adam's L2 penalty; for joint-mixer, AdamW's decay.")
    augment: str = _varying(
        "augment", "none", f"Variations of the training windows, joined by +: {', '.join(AUGMENTATIONS)}."
    )
    average: float = _varying(
        "average", 0.0, "Score and keep the weights' average over this last share of the steps.", high=1
    )
    schedule: str = _varying(
        "schedule",
        "plateau",
        "plateau: rate x 0.1 after 5 epochs without gain, and stop after 11. decay: rate x --decay every "
        "2 epochs. drop: rate / 30 after 30,000 steps. cycle: up to the rate, then down to 0 at the last step.",
        choices=("plateau", "decay", "drop", "cycle"),
    )
    decay: float = setting(0.96, "Factor of the decay schedule.", high=1)
    epochs: int = _varying("epochs", 200, "Most passes over the training windows.", low=1)
    steps: int | None = setting(None, "Most optimiser steps.  [default: no limit]", low=1)
    keep: str = setting(
        "best", "The weights to keep: of the best validation loss, or the last.", choices=("best", "last")
    )
    keep_epochs: int = setting(0, "Also keep the weights of this many last epochs, to average their scores.")
    seed: int = setting(0, "Seeds the weights, the order of windows and dropout.", high=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.augmentations <= set(AUGMENTATIONS):
            raise SettingsError(f"--augment takes none, or some of {'+'.join(AUGMENTATIONS)}; not {self.augment!r}")
        if "reverse" in self.augmentations and self.takes_images:
            raise SettingsError("--augment reverse would show a model the image of a frame that it is to forecast")
        if self.iaa or self.fuse_images:
            object.__setattr__(self, "with_features", True)

    @property
    def augmentations(self) -> set[str]:
        return set(self.augment.split("+")) - {"none"}

    @property
    def takes_images(self) -> bool:
        return bool(self.iaa or self.fuse_images) and self.control != "no-image"


def choose_settings(dataset: str, prepared: Mapping[str, Any], given: Mapping[str, Any]) -> TrainSettings:
    """`given` over the model's own recipe, where it has one for this dataset, over the defaults."""
    defaults = {item.name: item.default for item in fields(TrainSettings)}
    if unknown := sorted(given.keys() - defaults.keys()):
        raise SettingsError(f"unknown setting {unknown[0]!r}; there are: {', '.join(defaults)}")
    values: dict[str, Any] = {"model": GATED_MODEL if given.get("iaa") else BEST_MODEL}
    values |= {"observed": prepared["observed"], "future": prepared["future"]}
    asked = TrainSettings(**{**values, **given})
    if asked.model == ZERO_VELOCITY:
        raise SettingsError(f"{ZERO_VELOCITY} has nothing to train: `posecast evaluate --model {ZERO_VELOCITY}`")
    kind = model_class(asked.model)
    for option in MODEL_OPTIONS:
        if option not in kind.options and getattr(asked, option) != defaults[option]:
            raise SettingsError(f"{asked.model} has no {flag(option)}")
    for option in GATE_OPTIONS:
        if given.get(option) and not (asked.iaa or (asked.fuse_images and given[option] == "shuffled-images")):
            raise SettingsError(
                f"{flag(option)} needs --iaa p1, p2 or p3; --fuse-images has only --control shuffled-images"
            )
    if asked.model == BEST_MODEL:
        values |= H36M_RECIPE if dataset == "h36m" else RECIPE
    if dataset in PUBLISHED_RECIPES:
        assert asked.observed and asked.future
        values |= kind.published(asked.observed, asked.future)
    return TrainSettings(**{**values, **given})


def default_batch_size(dataset: str, on_gpu: bool, windows: int, model: str = GATED_MODEL) -> int:
    """Halved, down to 16, until an epoch has 32 steps."""
    size = BEST_BATCH if model == BEST_MODEL else ((2048 if dataset == "ntu" else 256) if on_gpu else 64)
    while size > 16 and windows < 32 * size:
        size //= 2
    return size
