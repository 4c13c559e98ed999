"""Building a `Config`. Flags override the model's recipe, which overrides the defaults."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import torch

from posecast.cache.manifest import Manifest
from posecast.core.errors import SettingsError
from posecast.recipes.reading import built_in_recipes, merge_settings, recipe_settings

from .models import DEFAULT_MODEL, GATED_MODEL
from .models.lookup import model_class
from .models.model import DataSpec
from .models.options import ModelFlags
from .resuming import resumed_config
from .run import Run
from .settings import Config, TrainSettings
from .transfer import adopted_from, init_source

SETTINGS, MODEL_FLAGS = ([item.name for item in fields(kind)] for kind in (TrainSettings, ModelFlags))


def configure(manifest: Manifest, given: Mapping[str, Any], started: Run | None = None) -> Config:
    """Return the `Config` of a new run, or for resuming the run `started`. `given` are keywords of `train`."""
    given = {key: value for key, value in given.items() if value is not None}
    if unknown := sorted(given.keys() - {*SETTINGS, *MODEL_FLAGS, "options"}):
        raise SettingsError(f"unknown setting {unknown[0]!r}; there are: {', '.join(SETTINGS + MODEL_FLAGS)}, options")
    options, flags = given.pop("options", {}), {key: given.pop(key) for key in MODEL_FLAGS if key in given}
    if not isinstance(options, Mapping):
        raise SettingsError(f'options must be a table of names and values, as in {{"hidden": 128}}, not {options!r}')
    if twice := [key for key in flags if options.get(key, flags[key]) != flags[key]]:
        raise SettingsError(f"{twice[0]} is given twice, as a flag and as an option")
    options = {**options, **flags}
    if given.get("steps") == 0:
        given["steps"] = None
    if started:
        return resumed_config(started, given, options)

    source = init_source(manifest, given, options)
    default_model = GATED_MODEL if options.get("iaa") else DEFAULT_MODEL
    model = model_class(given.get("model") or (source.settings.model if source else default_model))
    adopted, adopted_options = adopted_from(source, model, given, options) if source else ({}, {})
    given |= adopted | {"model": model.name, "init": source.reference if source else None}
    window = {key: manifest.settings[key] for key in ("observed", "future")}
    recipe = model.recipe(manifest.traits, window | given)
    settings = TrainSettings.pick(window | recipe | given)
    options = model.complete_options({k: recipe[k] for k in recipe.keys() - SETTINGS} | adopted_options | options)

    has_images = model.has_images(settings, options)
    takes_images = has_images and settings.control != "no-image"
    refusals = {
        f"{model.name} has no --fuse-images": settings.fuse_images and not model.fuses_images,
        "--control needs a model with images, as --iaa gives": settings.control and not has_images,
        "--fuse-images allows only --control shuffled-images": settings.fuse_images and not takes_images,
        "a model with images cannot have --no-with-features": has_images and given.get("with_features") is False,
        "--augment reverse would show the image of a future frame": takes_images and "reverse" in settings.augment,
        "--decay needs --schedule decay": settings.schedule != "decay"
        and settings.decay != TrainSettings.pick(recipe).decay,
    }
    if refused := [message for message, applies in refusals.items() if applies]:
        raise SettingsError(refused[0])
    return Config(
        settings=replace(settings, with_features=settings.with_features or has_images),
        options=options,
        takes_images=takes_images,
        model_code=model.code_hash,
        init_weights=source.weights_id if source else None,
        model_class=model,
    )


def accepts(model: Any, key: str) -> bool:
    """Return whether the model with this name has the setting or option `key`."""
    kind = model_class(model)
    return kind.fuses_images if key == "fuse_images" else key in SETTINGS or kind.has_option(key)


def parameter_count(manifest: Manifest, config: Config, image_size: int = 0) -> int:
    """Return the number of parameters of the model that `config` would train on this preparation."""
    window: dict[str, Any] = {"observed": config.settings.observed, "future": config.settings.future}
    data = DataSpec(
        skeleton=manifest.skeleton, fps=manifest.fps, image_size=image_size if config.takes_images else 0, **window
    )
    with torch.device(config.model_class.probe_device):
        return sum(weights.numel() for weights in config.model_class.build(data, config.options).parameters())


def recipe_keywords(recipe: str | os.PathLike[str] | None, dataset: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recipe's [train] overridden by `given`. A built-in recipe drops options that the model lacks."""
    given, stored = {k: v for k, v in given.items() if v is not None}, recipe_settings(recipe, "train", dataset)
    if recipe in built_in_recipes():
        model = (stored | given).get("model", GATED_MODEL if given.get("iaa") else DEFAULT_MODEL)
        stored = {key: value for key, value in stored.items() if key not in MODEL_FLAGS or accepts(model, key)}
    named = {*given, *given.get("options", ())}  # a flag overrides the recipe's option of that name, and the reverse
    options = {key: value for key, value in stored.pop("options", {}).items() if key not in named & {*MODEL_FLAGS}}
    stored = {key: value for key, value in stored.items() if key not in named & {*MODEL_FLAGS}}
    return merge_settings(stored, {"options": options}, given)
