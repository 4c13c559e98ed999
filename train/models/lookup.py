"""Finding the class that --model names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from posecast.core.errors import SettingsError

from . import BASELINE_NAMES, MODELS

if TYPE_CHECKING:
    from .model import Model


def model_class(model: Any) -> "type[Model]":
    """Return a built-in model, or wrap a user's. Wrapping runs the user's code, so never pass a name from a file."""
    if model in BASELINE_NAMES:
        raise SettingsError(f"{model} has nothing to train: score it with `posecast evaluate --model {model}`")
    if isinstance(model, str) and ":" not in model:
        if model not in MODELS:
            raise SettingsError(f"--model must be {', '.join(MODELS)}, FILE.py:CLASS or MODULE:CLASS, not {model!r}")
        module, _, member = MODELS[model].partition(".")
        return getattr(import_module(f".{module}", __package__), member)
    from .own import wrap_own_model

    return wrap_own_model(model)
