"""A user's own `torch.nn.Module` as a model."""

import inspect
import json
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from posecast.cache.manifest import Traits
from posecast.core.errors import SettingsError
from posecast.train.settings import TrainSettings
from posecast.train.user_code import code_hash, explained, imported

from .joint_mixer import JointMixer
from .model import DataSpec, Model, Values, distances

SUPPLIED = ("joints", "observed", "future", "image_size")  # the keywords that come from the data
REQUIRED = inspect.Parameter.empty


class OwnModel(Model):
    """This wrapper calls the user's module, and trains it with the default model's window and recipe."""

    module_class: ClassVar[type[nn.Module]]
    source: ClassVar[Any]  # the class, FILE.py:CLASS or MODULE:CLASS that the user gave
    probe_device = "cpu"  # not all code runs on the meta device
    training_options = ()

    def __init__(self, data: DataSpec, options: Values) -> None:
        super().__init__(data, options)
        keywords = {"joints": len(data.skeleton.joints), "observed": data.observed, "future": data.future}
        if "image_size" in inspect.signature(self.module_class).parameters:
            keywords["image_size"] = data.image_size
        call = ", ".join(f"{key}={value!r}" for key, value in (keywords | dict(options)).items())
        with explained(f"{self.module_class.__name__}({call}) fails"):
            self.net: Any = self.module_class(**keywords, **options)
        self._takes_image = bool(data.image_size)
        if any(map(nn.parameter.is_lazy, self.parameters())):  # a lazy layer gets its weights in its first call
            self.eval()(torch.zeros(2, data.observed, keywords["joints"], 3), torch.zeros(2, data.image_size))
            self.train()

    @classmethod
    def build(cls, data: DataSpec, options: Values) -> Self:
        return cls(data, options)

    @classmethod
    def recipe(cls, traits: Traits, given: Values) -> dict[str, Any]:
        return {key: value for key, value in JointMixer.recipe(traits, given).items() if hasattr(TrainSettings, key)}

    @classmethod
    def default_batch(cls, settings: TrainSettings) -> int:
        return JointMixer.default_batch(settings)

    @classmethod
    def default_options(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls.module_class).parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        return {p.name: p.default for p in named if p.name not in SUPPLIED}

    @classmethod
    def has_option(cls, key: str) -> bool:
        takes_any = any(p.kind is p.VAR_KEYWORD for p in inspect.signature(cls.module_class).parameters.values())
        return key not in SUPPLIED and (takes_any or key in cls.default_options())

    @classmethod
    def complete_options(cls, given: Values) -> dict[str, Any]:
        """Return `given` and the module's defaults that are numbers or text. Other defaults are left to the module."""
        cls.require_known(given)
        options = {key: value for key, value in cls.default_options().items() if isinstance(value, int | float | str)}
        for key, default in cls.default_options().items():
            if default is REQUIRED and key not in given:
                raise SettingsError(f"{cls.name} needs --option {key}=VALUE")
        for key, value in given.items():
            try:
                options[key] = json.loads(json.dumps(value))
            except (TypeError, ValueError):
                raise SettingsError(f"option {key} must be a number, text, a list or a dict, not {value!r}") from None
        return options

    @classmethod
    def has_images(cls, settings: TrainSettings, options: Values) -> bool:
        """An `image` argument with a default gets one only with --with-features or --control."""
        image = inspect.signature(cls.module_class.forward).parameters.get("image")
        if image is not None and image.default is REQUIRED and settings.control == "no-image":
            raise SettingsError(f"--control no-image calls {cls.name} without one: write `image=None` in its forward")
        return image is not None and (image.default is REQUIRED or settings.with_features or bool(settings.control))

    def accelerate(self, device: torch.device, windows: int, precision: str) -> str:
        """bfloat16 resolves only 4 mm at 1 m, so a user's model uses it only with --precision bfloat16."""
        if precision != "bfloat16":
            return "float32"
        self.net.forward = torch.autocast(device.type, torch.bfloat16)(self.net.forward)
        return precision

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.adamw_groups([weights for weights in self.parameters() if weights.ndim > 1])

    def forward(self, observed: Tensor, image: Tensor | None = None) -> Tensor:
        observed = observed.clone(memory_format=torch.contiguous_format)  # the module may view it, or change it
        with explained(f"{self.name} fails on observed poses of shape {tuple(observed.shape)}"):
            forecast = self.net(observed, image=image) if self._takes_image else self.net(observed)
        expected = (observed.shape[0], self.future, *observed.shape[2:])
        if not isinstance(forecast, Tensor) or forecast.shape != expected:
            found = f"shape {tuple(forecast.shape)}" if isinstance(forecast, Tensor) else f"a {type(forecast).__name__}"
            raise SettingsError(f"{self.name} returns {found}; it must return (batch, future, joints, 3) = {expected}")
        return forecast.float()

    def loss(self, poses: Tensor, image: Tensor | None = None) -> tuple[Tensor, Tensor]:
        forecast, truth = self(poses[:, : self.observed], image), poses[:, self.observed :]
        if not hasattr(self.net, "loss"):
            return distances(forecast, truth).mean(), forecast
        with explained(f"loss(forecast, truth) of {self.name} fails"):
            loss = self.net.loss(forecast, truth)
        if not isinstance(loss, Tensor) or loss.ndim:
            raise SettingsError(f"loss(forecast, truth) of {self.name} must return a tensor with a single number")
        return loss, forecast


def wrap_own_model(source: Any) -> type[OwnModel]:
    """Return the model for a module's class, or for FILE.py:CLASS or MODULE:CLASS."""
    with imported(source) if isinstance(source, str) else nullcontext(source) as kind:
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            found = "an instance" if isinstance(kind, nn.Module) else repr(kind)
            raise SettingsError(f"the model must be a subclass of torch.nn.Module, not {found}: pass the class itself")
        members = {"source": source, "module_class": kind, "code_hash": code_hash(kind)}
    name = source if isinstance(source, str) else f"{kind.__module__}:{kind.__qualname__}"
    return type("OwnModel", (OwnModel,), members | {"name": name})
