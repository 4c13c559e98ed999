"""Using a run on another preparation than its own: to score it there, or to fine-tune it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from posecast.cache.manifest import Manifest
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.settings import flag
from posecast.motion.timing import same_rate

from .models import DEFAULT_MODEL
from .models.lookup import model_class
from .models.model import Model
from .models.rig import OBSERVED, has_enough_landmarks, window_at
from .network import Network
from .pretrained import pretrained_run
from .run import PRETRAINED, Run


def fit_run(run: str | os.PathLike[str], manifest: Manifest) -> Run:
    """Open `run`, adapted to a preparation's up axis and horizon. Refuse other joints, roots or frame rates."""
    run = Run.open(run)
    if run.folder == PRETRAINED:
        return pretrained_run(manifest.skeleton, manifest.fps, manifest.up)
    ours, theirs = run.skeleton, manifest.skeleton
    if list(ours.joints) != list(theirs.joints):
        only = [
            f"{', '.join(sorted(set(a.joints) - set(b.joints))) or 'none'}" for a, b in ((ours, theirs), (theirs, ours))
        ]
        found = f"other joints (only the run has: {only[0]}; only the shards have: {only[1]})"
        found = "its joints in another order" if set(ours.joints) == set(theirs.joints) else found
    elif ours.root != theirs.root:
        found = f"the root joint {ours.root}, not {theirs.root}"
    elif not same_rate(run.fps, manifest.fps):
        found = f"{run.fps:g} fps, not {manifest.fps:g}"
    else:
        future = max(run.settings.future, manifest.settings["future"]) if rolls_out(run) else run.future
        return replace(run, future=future, up=manifest.up if run.up and manifest.up else run.up)
    raise PosecastError(f"{run} does not fit {manifest.folder}: it was trained on {run.dataset} with {found}")


def rolls_out(run: Run) -> bool:
    """Return whether the run's weights forecast any number of frames."""
    return not run.is_own_model and model_class(run.settings.model).rolls_out


def default_init(manifest: Manifest, given: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """Return the default of --init: "pretrained" if the dataset prefers the shipped weights and they fit, or "none"."""
    model = given.get("model", DEFAULT_MODEL)
    fits = (
        manifest.traits.starts_pretrained
        and model == DEFAULT_MODEL
        and options.keys() <= set(model_class(model).training_options)
        and given.get("observed", manifest.settings["observed"]) <= _longest_history(manifest.fps)
        and manifest.up
        and has_enough_landmarks(manifest.skeleton)
    )
    return "pretrained" if fits else "none"


def _longest_history(fps: float) -> int:
    """Return the most observed frames that suit the shipped weights, which read only the last 0.4 s."""
    return max(OBSERVED, window_at(fps)[0])


def init_source(manifest: Manifest, given: Mapping[str, Any], options: Mapping[str, Any]) -> Run | None:
    """Return the run that --init names, adapted to the preparation, or None for training from scratch."""
    init = given.get("init") or default_init(manifest, given, options)
    if init == "none":
        return None
    if not isinstance(init, str | os.PathLike):
        raise SettingsError(f"--init must be a run folder, pretrained or none, not {init!r}")
    source = fit_run(init, manifest)
    if source.is_own_model and "model" not in given:
        raise SettingsError(f"{source} uses a user's own model: give --model {source.settings.model} to fine-tune it")
    return source


def adopted_from(
    source: Run, model: type[Model], given: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings and the options that fine-tuning takes over, since the weights of `source` depend on them."""
    settings: dict[str, Any] = {"observed": source.observed}
    settings |= {} if model.rolls_out else {"future": source.settings.future}
    if source.folder == PRETRAINED:  # the shipped weights fit any window, up to their longest history
        settings = {"observed": min(given["observed"], _longest_history(source.fps))} if "observed" in given else {}
    if source.settings.control == "no-image":
        settings["control"] = "no-image"
    adopted = {key: value for key, value in source.options.items() if key not in model.training_options}
    fixed = settings if source.is_own_model else settings | adopted  # a user's weights are checked by their shapes
    if bool(model.code_hash) != source.is_own_model or not (model.code_hash or model.name == source.settings.model):
        raise SettingsError(f"--init {source} is a run of {source.settings.model}, not {model.name}: leave --model out")
    for key, value in (dict(given) | dict(options)).items():
        if fixed.get(key, value) != value:
            raise SettingsError(
                f"the weights of --init {source} need {flag(key)} {fixed[key]}, not {value}: "
                "leave the flag out, or give --init none"
            )
    return settings, adopted


def fine_tuning_run(run: Run, manifest: Manifest, model: type[Model]) -> Run:
    """Return the new `run` with the up axis of its initial weights, having checked that they fit the model."""
    source = fit_run(str(run.settings.init), manifest)
    if source.uses_images and run.image_size and source.encoder != run.encoder:
        raise PosecastError(f"{source} needs features from {source.encoder}, and the shards' are from {run.encoder}")
    run = replace(run, weights_up=source.weights_up or run.up)
    load_initial_weights(Network(run, model, for_training=True), run)
    return run


def load_initial_weights(network: Network, run: Run) -> None:
    """Give `network` the weights that `run` is fine-tuned from. Missing image layers keep their initial values."""
    source = Run.open(str(run.settings.init))
    if source.weights_id != run.init_weights:
        raise PosecastError(f"{source} has other weights than when {run} was started from it: choose a new --out")
    network.load(source.weights_path, optional=("fusion.",))
