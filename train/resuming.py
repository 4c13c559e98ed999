"""The checks before a run is resumed, so that its record never names settings or data that it was not trained with."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from posecast.core.errors import PosecastError, SettingsError
from posecast.core.settings import flag

from .models.lookup import model_class
from .run import FORMAT, PRETRAINED, RUN_FILE, LengthChange, Run
from .settings import Config, TrainSettings
from .storage.migration import upgrade_files
from .storage.tensors import PLAIN_FOLDER

LENGTH = {"epochs", "steps"}  # the only settings that may change


def started_run(folder: str | os.PathLike[str]) -> Run | None:
    """Return the run in `folder`, or None if a new one may start there."""
    folder = Path(folder)
    if folder == Path("pretrained") or folder.resolve() == PRETRAINED.resolve():
        raise SettingsError("the shipped weights are read-only: choose another --out, and give --init pretrained")
    if (folder / RUN_FILE).exists():
        return Run.open(folder)
    patterns = ("best*.safetensors", "checkpoint.safetensors", "epoch-*.safetensors", "metrics.jsonl", PLAIN_FOLDER)
    if left := [path.name for pattern in patterns for path in folder.glob(pattern)]:
        raise PosecastError(
            f"{folder} holds {left[0]} of an earlier run but no {RUN_FILE}, so its settings are unknown: "
            f"restore {RUN_FILE}, or choose a new --out"
        )
    return None


def resumed_config(run: Run, given: Mapping[str, Any], options: Mapping[str, Any]) -> Config:
    """Return the run's own `Config` with the `epochs` and `steps` in `given`. Any other change is refused."""
    if run.is_own_model and "model" not in given:
        raise SettingsError(f"{run} uses your own model: give --model {run.settings.model} again to resume it")
    model = model_class(given.get("model", run.settings.model))
    given = {**given, "model": model.name}
    init_weights, init = run.init_weights, os.fspath(given.pop("init", run.settings.init or "none"))
    if init != (run.settings.init or "none"):
        init_weights = None if init == "none" else Run.open(init).weights_id
    wanted = replace(
        run.config,
        settings=replace(run.settings, **given),
        options=run.options | json.loads(json.dumps(options, default=repr)),
        model_code=model.code_hash,
        init_weights=init_weights,
        model_class=model,
    )
    for key, (old, new) in differences(run, wanted).items():
        if key == "model_code":
            raise SettingsError(f"{run} was started with other code than {model.name} has now: choose a new --out")
        if key not in LENGTH:
            old, new = (run.settings.init or "none", f"{init} as it is now") if key == "init" else (old, new)
            raise SettingsError(
                f"{run} was started with {flag(key)} {old}, not {new}: "
                "leave the flag out to resume, or choose a new --out"
            )
    if is_past(run, wanted.settings):
        done = _furthest(run).progress()
        raise SettingsError(
            f"{run} has already trained for {done.step} steps and {done.epoch} whole epochs, which is more than "
            "--steps or --epochs allow: choose a new --out for a shorter run"
        )
    return replace(wanted, options=run.options)


def resumed_run(started: Run, config: Config, fingerprint: str, windows: int) -> Run:
    """Return `started` with the epochs and steps of `config`. Refuse if its windows had another `fingerprint`."""
    if started.fingerprint != fingerprint:
        raise PosecastError(
            f"{started} was trained on other windows than the shards hold now: "
            "restore that preparation, or choose a new --out"
        )
    old, new, step = started.settings, config.settings, _furthest(started).progress().step
    changes = started.length_changes
    epoch_steps = math.ceil(windows / (old.batch_size or 1))
    if step and old.schedule == "cycle" and old.length(epoch_steps) != new.length(epoch_steps):
        changes = [*changes, LengthChange(step, old.epochs, old.steps)]  # earlier steps followed the old schedule
    return replace(started, settings=new, length_changes=changes)


def upgraded(run: Run) -> Run:
    """Rewrite the files of a run of an earlier format. The caller holds its lock, and saves what is returned."""
    if run.format == FORMAT:
        return run
    if plain := started_run(run / PLAIN_FOLDER):
        upgraded(plain).save()
    radius_weights = run.weights_id if run.has_weights and run.radius() else None
    weights = upgrade_files(run.folder, run.weights, radius_weights, run.settings.keep)
    return replace(run, weights=weights, format=FORMAT)


def differences(run: Run, config: Config) -> dict[str, tuple[Any, Any]]:
    """Return the run's value and that of `config` wherever they differ. A default batch size matches a default."""

    def comparable(config: Config) -> dict[str, Any]:
        options = {f"option {key}" if key in asdict(config.settings) else key: v for key, v in config.options.items()}
        own = {"model": "of your own", "model_code": config.model_code} if config.model_code else {}
        return asdict(config.settings) | own | options | {"init": config.init_weights}

    old, new = comparable(run.config), comparable(config)
    if new["batch_size"] is None and not run.batch_size_given:
        new["batch_size"] = old["batch_size"]
    return {key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)}


def is_past(run: Run, settings: TrainSettings) -> bool:
    """Return whether `run` has trained for longer than `settings` allow."""
    done = _furthest(run).progress()
    return done.step > (settings.steps or done.step) or (done.epoch, done.batch) > (settings.epochs, 0)


def _furthest(run: Run) -> Run:
    """Return `run`, or its run without images if that has more steps: --fuse-images trains that run first."""
    plain = started_run(run / PLAIN_FOLDER) if run.settings.fuse_images else None
    return plain if plain and plain.progress().step > run.progress().step else run
