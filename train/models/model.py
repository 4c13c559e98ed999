"""What the trainer asks of a model. Poses are (batch, frames, joints, 3), in centred millimetres."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import filterfalse
from typing import Any, ClassVar, Self

import msgspec
import torch
from torch import Tensor, nn

from posecast.cache.manifest import Traits
from posecast.core.errors import SettingsError
from posecast.core.settings import flag
from posecast.motion.skeleton import Skeleton
from posecast.train.runtime.muon import Muon
from posecast.train.settings import TrainSettings

from .options import ModelFlags

Values = Mapping[str, Any]  # settings and options, by name


@dataclass(frozen=True, kw_only=True)
class DataSpec:
    """The data that a model is built for."""

    skeleton: Skeleton
    observed: int
    future: int
    fps: float = 30.0
    up: str | None = None
    image_size: int = 0  # the length of an image's feature vector; 0 for a model without images


def distances(forecast: Tensor, truth: Tensor) -> Tensor:
    """Return Euclidean distances over the last axis. The gradient at distance 0 is 0."""
    return torch.linalg.vector_norm(forecast - truth, dim=-1)


class Model(nn.Module):
    """A subclass has a `name`, its `Options` and a `forward`. It overrides whatever else is particular to it."""

    name: ClassVar[str]
    Options: ClassVar[Any]  # a frozen dataclass
    training_options: ClassVar[tuple[str, ...]] = ("dropout",)  # the options that fine-tuning may change
    clip_norm: ClassVar[float | None] = None  # the norm at which the gradient is clipped
    loss_unit_mm: ClassVar[float] = 1  # the loss is divided by this before the backward pass
    rolls_out: ClassVar[bool] = False  # whether the same weights forecast any number of frames
    fuses_images: ClassVar[bool] = False  # whether it can forecast both with an image and without
    probe_device: ClassVar[str] = "meta"  # where the model is built to measure its size; "meta" allocates nothing
    code_hash: ClassVar[str | None] = None  # only a user's own model has one

    def __init__(self, data: DataSpec, options: Any) -> None:
        super().__init__()
        self.observed, self.future, self.skeleton = data.observed, data.future, data.skeleton
        self.nodes = 3 * len(data.skeleton.joints)  # a node is one coordinate of one joint

    @classmethod
    def build(cls, data: DataSpec, options: Values) -> Self:
        return cls(data, cls.Options(**options))

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        """Return the model's default settings and options for a dataset. `given` has the window and user settings."""
        return {}

    @classmethod
    def default_batch(cls, settings: TrainSettings) -> int | None:
        """Return the batch size for data that is large enough, or None to let the device decide."""
        return None

    @classmethod
    def default_options(cls) -> dict[str, Any]:
        return asdict(cls.Options())

    @classmethod
    def has_option(cls, key: str) -> bool:
        return key in cls.default_options()

    @classmethod
    def complete_options(cls, given: Values) -> dict[str, Any]:
        """Return all the model's options, having checked the names, types and ranges of those that are `given`."""
        cls.require_known(given)
        ModelFlags.pick(given)
        try:
            return asdict(msgspec.convert(given, cls.Options))
        except msgspec.ValidationError as error:
            raise SettingsError(f"an option of {cls.name} is wrong: {error}") from None

    @classmethod
    def require_known(cls, given: Values) -> None:
        for key in filterfalse(cls.has_option, given):
            asked = flag(key) if hasattr(ModelFlags, key) else f"option {key!r}"
            known = ", ".join(cls.default_options()) or "none"
            raise SettingsError(f"{cls.name} has no {asked}; its options are: {known}")

    @classmethod
    def has_images(cls, settings: TrainSettings, options: Values) -> bool:
        """Return whether the model, built with these settings and options, has layers for image features."""
        return settings.fuse_images

    def initialise(self, batches: Iterable[Tensor]) -> None:
        """Take statistics from the training windows before the first step. Fine-tuning does not call this method."""

    def accelerate(self, device: torch.device, windows: int, precision: str) -> str:
        """Choose the precision and kernels for a pass over `windows` windows on `device`, and return their name."""
        return "float32"

    def optimiser(self, settings: TrainSettings, capturable: bool) -> torch.optim.Optimizer:
        """Return the model's optimiser, whose state must be tensors. The trainer sets each group's "lr" every step."""
        groups, kind = self.parameter_groups(), Muon if settings.muon else torch.optim.Adam
        if settings.muon:
            matrices = dict.fromkeys(self.hidden_matrices())
            groups = [group | {"params": [p for p in group["params"] if p not in matrices]} for group in groups]
            groups.append({"params": list(matrices), "muon": settings.muon})
        return kind(groups, weight_decay=settings.weight_decay, fused=True, capturable=capturable)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [weights for layer in self.hidden_layers() for weights in layer.parameters() if weights.ndim == 2]

    def hidden_layers(self) -> list[nn.Module]:
        """Return the layers whose weight matrices --muon trains."""
        return [module for module in self.modules() if isinstance(module, nn.Linear)]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return Adam's groups. By default, --weight-decay is an L2 penalty on every weight."""
        return [{"params": list(self.parameters())}]

    def adamw_groups(self, decayed: list[Any]) -> list[dict[str, Any]]:
        """Return parameter groups that apply --weight-decay as in AdamW, and only to the weights in `decayed`."""
        others = [weights for weights in self.parameters() if all(weights is not each for each in decayed)]
        return [{"params": decayed, "decoupled_weight_decay": True}, {"params": others, "weight_decay": 0}]

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        """Return the future poses."""
        raise NotImplementedError

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the loss on whole windows, and the forecast that it came from."""
        forecast = self(poses[:, : self.observed], image)
        return distances(forecast, poses[:, self.observed :]).mean(), forecast
