"""The settings of the trainer. A model's options and its defaults for these are in the model's own file."""

from dataclasses import asdict, dataclass, field
from typing import Any

from posecast.core.errors import SettingsError
from posecast.core.hashing import fingerprint
from posecast.core.settings import Settings, setting

from .models import DEFAULT_MODEL, GATED_MODEL, MODELS

AUGMENTATIONS = ("mirror", "turn", "resize", "stretch", "tempo", "reverse")
PRECISIONS = ("auto", "float32", "bfloat16")
BY_MODEL = "  [default: the model's]"


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    model: str = setting(
        DEFAULT_MODEL,
        f"{', '.join(MODELS)}, or your own as FILE.py:CLASS or MODULE:CLASS.  "
        f"[default: {DEFAULT_MODEL}; with --iaa, {GATED_MODEL}]",
    )
    init: str | None = setting(None, "Fine-tune from these weights: a run folder, pretrained or none.")
    observed: int = setting(12, "Frames that a forecast starts from.  [default: as prepared]", low=1, high=1000)
    future: int = setting(30, "Frames to forecast.  [default: as prepared]", low=1, high=1000)
    with_features: bool = setting(False, "Use only windows that have image features; a model with images implies it.")
    fuse_images: bool = setting(False, "Train with and without the image, and use it if it helps in validation.")
    control: str | None = setting(
        None, "Ablate the image: withhold it, or use images of other clips.", choices=("no-image", "shuffled-images")
    )
    epochs: int = setting(200, "Maximum passes over the training windows." + BY_MODEL, low=1)
    steps: int | None = setting(None, "Maximum optimiser steps; 0 removes the limit.  [default: no limit]", low=1)
    batch_size: int | None = setting(None, "Windows in a step, over all processes." + BY_MODEL, low=2)
    learning_rate: float = setting(1e-3, "The highest learning rate." + BY_MODEL)
    muon: float = setting(0.0, "Train hidden matrices with Muon, at this multiple of the rate; 0 uses Adam." + BY_MODEL)
    weight_decay: float = setting(0.0, "AdamW's decay; for the papers' models, an L2 penalty." + BY_MODEL)
    schedule: str = setting(
        "plateau", "How the learning rate changes." + BY_MODEL, choices=("plateau", "decay", "drop", "cycle")
    )
    decay: float = setting(0.96, "Factor of --schedule decay, applied every 2 epochs.", high=1)
    augment: str = setting("none", f"Data augmentation: none, or some of {'+'.join(AUGMENTATIONS)}." + BY_MODEL)
    average: float = setting(0.0, "Keep an EMA of the weights over this last fraction of steps." + BY_MODEL, high=1)
    keep: str = setting("best", "The weights to keep: best in validation, or last.", choices=("best", "last"))
    keep_epochs: int = setting(0, "Also keep the weights of this many last epochs, to average their scores.")
    seed: int = setting(0, "Seeds the weights, the order of windows, augmentation and dropout.", high=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.augmentations <= set(AUGMENTATIONS):
            raise SettingsError(f"--augment takes none, or some of {'+'.join(AUGMENTATIONS)}; not {self.augment!r}")

    def length(self, epoch_steps: int) -> int:
        """Return the number of steps that --epochs and --steps allow."""
        return min(self.steps or self.epochs * epoch_steps, self.epochs * epoch_steps)

    @property
    def augmentations(self) -> set[str]:
        return set(self.augment.split("+")) - {"none"}


@dataclass(frozen=True, kw_only=True)
class Config:
    """A config holds everything that determines a training run, apart from its data."""

    settings: TrainSettings
    options: dict[str, Any]  # all of the model's options, with its defaults filled in
    takes_images: bool
    model_code: str | None = None  # a hash of the code of a user's own model
    init_weights: str | None = None  # a hash of the weights that fine-tuning starts from
    model_class: Any = field(default=None, compare=False)  # a stored run has none, since opening it runs no code

    @property
    def flat(self) -> dict[str, Any]:
        return self.options | asdict(self.settings)

    @property
    def identity(self) -> str:
        """This hash leaves out settings at their default, so that adding a setting does not change it."""
        changed = {key: value for key, value in asdict(self.settings).items() if value != getattr(TrainSettings, key)}
        names = {"init": self.init_weights, "model": self.model_code or self.settings.model}
        return fingerprint(changed | names, self.options)

    @property
    def keywords(self) -> dict[str, Any]:
        """Return the keyword arguments with which `train()` starts or resumes a run with this config."""
        model = getattr(self.model_class, "source", self.settings.model)
        unset = {"steps": self.settings.steps or 0, "init": self.settings.init or "none"}
        return asdict(self.settings) | unset | {"model": model, "options": self.options}
