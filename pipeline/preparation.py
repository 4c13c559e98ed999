"""A preparation from start to end: resolve its settings, scan its sources, run its stages."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from posecast.cache.manifest import DEFAULT_NAME, Manifest, StageEntry, preparation_folder
from posecast.cache.missing import Problem, list_problems
from posecast.core.devices import Machine
from posecast.core.errors import DamagedShardError, PosecastError, SettingsError
from posecast.core.files import locked
from posecast.core.hashing import fingerprint
from posecast.core.parts import take_part
from posecast.core.settings import Settings, flag, setting
from posecast.recipes.reading import recipe_settings

from .datasets import describe, load_dataset
from .duplicates import find_copies
from .inspect.anomalies import unboxed_warning
from .inspect.no_windows import why_no_windows
from .redescribing import apply_description, refuse_relabelling
from .runner import run_stage
from .scan import scan
from .splits import assign_splits, describe_splits
from .stages.stage import Stage
from .stages.table import IMAGE_STAGES, STAGES, build_stages
from .vision.weights import pin_weights

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PrepareSettings(Settings):
    images: bool = setting(True, "Also run the image stages, crop and features.")
    splits: str = setting(
        "default",
        "For ntu: an official protocol, whose whole test side is the test split. Validation is from its training side.",
        choices=("default", "cross-subject", "cross-setup"),
    )


def _settings_classes() -> tuple[type[Settings], ...]:
    return PrepareSettings, *dict.fromkeys(settings for kind in STAGES.values() for settings in kind.settings)


SETTINGS = _settings_classes()


class Prepared(NamedTuple):
    manifest: Manifest
    problems: list[Problem]  # with the input


def prepare(
    cache: str | os.PathLike[str],
    dataset: str,
    raw: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] = (),
    *,
    name: str = DEFAULT_NAME,
    recipe: str | os.PathLike[str] | None = None,
    stage: str | None = None,
    part: str | None = None,
    jobs: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Prepared:
    """Turn raw files into shards, running every stage that is not up to date.

    Args:
        cache: The folder that holds the shards of all datasets.
        dataset: "ntu", "pku", "h36m", or "clips" for your own recordings.
        raw: Folders and archives to add to those of earlier calls.
        name: The name of this preparation. One dataset can be prepared under several names, with other settings.
        recipe: A TOML file, or "paper". Its [prepare] table gives settings, which `settings` override.
        stage: Run only this stage.
        part: "I/N", such as "3/8", to make only every Nth shard from the Ith, as one task of a job array.
        jobs: The number of workers; by default one for each core.
        device: Where the image networks run: "auto", "cpu" or "cuda".
        settings: Keywords named like the flags, such as `images=False`. An omitted setting keeps its stored value.

    Returns:
        The manifest, and a list of the input that could not be used. A damaged file is listed, and raises nothing.
    """
    machine = Machine(jobs=jobs, device=device)
    raw = [raw] if isinstance(raw, str | os.PathLike) else raw
    settings = recipe_settings(recipe, "prepare", dataset) | settings
    take_part((), part)  # an invalid `part` is refused before anything is stored
    # The tasks of an array follow the manifest, and neither scan nor wait for each other.
    as_stored = _as_stored(cache, dataset, name, machine) if part and not raw and not settings else None
    manifest, stages = as_stored or register(cache, dataset, raw, name, settings, machine, stage)
    wanted, members = wanted_stages(manifest, stages, stage), dict(take_part(manifest.members().items(), part))
    if not (stage or manifest.settings["images"] or "images" in settings):
        log.info("crop and features are off in the stored settings; --images turns them on")
    met: set[str] = set()
    while True:
        try:
            if not sum(run_stage(manifest, key, stages[key], machine, members) for key in wanted):
                log.info("everything is up to date")
            break
        except DamagedShardError as error:  # now marked as such, so the next round rebuilds it
            if stage or str(error) in met:
                raise
            met.add(str(error))
            log.info("%s", error)
    described = load_dataset(dataset, manifest.description)
    if "parse" in wanted and described.user_named:
        with _manifest_lock(manifest.folder):
            latest = Manifest.open(cache, dataset, name)
            find_copies(latest)
            latest.save()
        manifest.copies = latest.copies
    done = manifest.finished(wanted, members)
    if (
        "crop" in wanted
        and "detector" in stages["crop"].settings
        and (warning := unboxed_warning(manifest, done["crop"]))
    ):
        log.warning("%s", warning)
    if not part and (warning := why_no_windows(manifest, described, done.get(manifest.window_stage, ()))):
        log.warning("%s", warning)
    return Prepared(manifest, list_problems(manifest, done))


def wanted_stages(manifest: Manifest, stages: Mapping[str, Stage], only: str | None) -> list[str]:
    if only and only not in stages:
        raise SettingsError(f"{manifest.dataset} has no stage {only}; its stages are {', '.join(stages)}")
    return [only] if only else [key for key in stages if manifest.settings["images"] or key not in IMAGE_STAGES]


def register(
    cache: str | os.PathLike[str],
    dataset: str,
    raw: Sequence[str | os.PathLike[str]],
    name: str,
    settings: Mapping[str, Any],
    machine: Machine,
    only: str | None = None,
) -> tuple[Manifest, dict[str, Stage]]:
    """Scan the sources as `plan` does, save the new manifest, and return it with its stages."""
    with _manifest_lock(preparation_folder(cache, dataset, name)):
        manifest, stages = plan(cache, dataset, raw, name, settings, machine, only, checksums=True)
        manifest.save()
    return manifest, stages


def _manifest_lock(folder: Path) -> AbstractContextManager[None]:
    """Lock the dataset's manifests, so that two jobs cannot overwrite each other's new sources."""
    return locked(folder.parent / ".lock")


def _as_stored(
    cache: str | os.PathLike[str], dataset_name: str, name: str, machine: Machine
) -> tuple[Manifest, dict[str, Stage]] | None:
    """Return the stored manifest and its stages without a scan, or None if a file of weights has changed since."""
    manifest = Manifest.open(cache, dataset_name, name)
    dataset = load_dataset(dataset_name, manifest.description)
    if settle(dataset.defaults, manifest.settings, {}) != manifest.settings:
        return None
    return manifest, build_stages(dataset, manifest.settings, machine)


def plan(
    cache: str | os.PathLike[str],
    dataset_name: str,
    raw: Sequence[str | os.PathLike[str]],
    name: str,
    settings: Mapping[str, Any],
    machine: Machine,
    only: str | None = None,
    checksums: bool = False,
) -> tuple[Manifest, dict[str, Stage]]:
    """Return the manifest as it will be with these sources and settings, and its stages. Nothing is written.

    With `checksums`, a published dataset's new files outside archives are read for their CRCs, which can take minutes.
    """
    folder = preparation_folder(cache, dataset_name, name)
    stored = Manifest.open(cache, dataset_name, name) if (folder / "manifest.json").exists() or not raw else None
    paths = [str(Path(path).expanduser().resolve()) for path in raw]
    for path in paths:
        if not Path(path).exists() and not (stored and path in stored.raw):
            raise SettingsError(f"--raw {path} does not exist")
    paths = list(dict.fromkeys([*(stored.raw if stored else ()), *paths]))
    description = describe(dataset_name, paths, stored.description if stored else {})
    dataset = load_dataset(dataset_name, description)
    facts: dict[str, Any] = {"skeleton": dataset.kept, "fps": dataset.fps, "actions": list(dataset.actions)}
    facts |= {"up": dataset.up or (stored and stored.up), "scoring": dataset.scoring, "traits": dataset.traits}
    facts |= {"description": description, "raw": paths}
    manifest = replace(stored, **facts) if stored else Manifest(folder=folder, dataset=dataset_name, **facts)
    is_redescribed = stored and stored.description != description
    changed = apply_description(manifest, stored, dataset) if stored and is_redescribed else {}
    manifest.settings = settle(dataset.defaults, manifest.settings, settings)
    stages = build_stages(dataset, manifest.settings, machine)
    wanted_stages(manifest, stages, only)
    if manifest.settings["splits"] not in ("default", *dataset.split_schemes):
        raise SettingsError(f"{dataset_name} has no --splits {manifest.settings['splits']}")
    if raw or is_redescribed or "splits" in settings or not only or stages[only].roles:
        scan(manifest, dataset, checksums or dataset.user_named)
    if dataset.user_named:
        refuse_relabelling(manifest, dataset, changed)
    assign_splits(manifest, dataset)
    members = manifest.members()
    manifest.notes = dataset.notes([name for name, clip in manifest.clips.items() if "skeleton" in clip["files"]])
    if not members:
        left_out = "".join(f"\n{note}" for note in manifest.notes if manifest.clips)
        unreadable = "".join(f"\n{s['problem']}" for s in manifest.sources.values() if s["problem"])
        raise PosecastError(
            f"no clip found in {', '.join(manifest.raw)}: looked for {dataset.looks_for}{unreadable}{left_out}"
        )
    for key, stage in stages.items():
        manifest.stages[key] = _stage_entry(manifest, members, key, stage)
    if dataset.user_named:
        with suppress(DamagedShardError):  # it is marked now, and `prepare` looks again after rebuilding it
            find_copies(manifest)
        manifest.notes += describe_splits(manifest)
    return manifest, stages


def settle(defaults: Mapping[str, Any], stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return all settings, validated: `given` overrides `stored`, which overrides the dataset's `defaults`."""
    # The paper's recipe of earlier versions had no need to state that it allows ghosts.
    was_paper = stored.get("max_step_mm") == 0 and stored.get("detector_pick") == "confident" != defaults.get(
        "detector_pick"
    )
    merged = {"allow_ghosts": was_paper, **defaults, **stored, **given}
    values = {key: value for kind in _settings_classes() for key, value in asdict(kind.pick(merged)).items()}
    if unknown := sorted(given.keys() - values.keys()):
        raise SettingsError(f"unknown setting {unknown[0]!r}; there are: {', '.join(values)}")
    values |= pin_weights(values, stored)
    for key, value in values.items():
        if stored.get(key, value) != value and not key.endswith("_sha256"):
            log.info("%s changes from %s to %s", flag(key), stored[key], value)
    return values


def _stage_entry(manifest: Manifest, members: dict[str, list[str]], name: str, stage: Stage) -> StageEntry:
    key = fingerprint(dict(stage.settings), [manifest.stages[earlier]["folder"] for earlier in stage.reads])
    shards = {}
    for shard, clips in members.items():
        if files := stage.files(manifest, clips):
            marks = {clip: [file["fingerprint"] for file in held.values()] for clip, held in files.items()}
            shards[shard] = fingerprint(dict(stage.extent), marks, *filter(None, [manifest.revision]))
    role = stage.roles[0] if stage.roles else ""
    return StageEntry(
        folder=f"{name}-{key}", reads=list(stage.reads), shards=shards, version=stage.full_version, role=role
    )
