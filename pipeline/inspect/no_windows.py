"""Saying why a preparation has no window left, and what to do about it."""

from collections.abc import Collection
from itertools import islice

import numpy as np

from posecast.cache.drop_reasons import (
    DROP_REASONS,
    FAR,
    FILTER_ARRAYS,
    JUMP,
    KEPT,
    MISSING,
    SHORT,
    UNLABELLED,
    window_reasons,
)
from posecast.cache.manifest import Manifest
from posecast.cache.shard import read_shard
from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Array
from posecast.pipeline.datasets import Dataset
from posecast.pipeline.stages.select import selected

MAX_SHARDS, MAX_JOINTS = 16, 5  # the shards to search for the cause, and the joints to name in the message


def why_no_windows(manifest: Manifest, dataset: Dataset, shards: Collection[str]) -> str | None:
    """Return a message if the clips of these finished shards have no window at all."""
    window, dropped, lengths = WindowSettings.pick(manifest.settings), np.zeros(len(DROP_REASONS), int), {}
    for shard in shards:
        for clip, record in read_shard(manifest.path(manifest.window_stage, shard), FILTER_ARRAYS).records.items():
            dropped += np.bincount(window_reasons(record.arrays, window), minlength=len(DROP_REASONS))
            lengths[clip] = len(next(iter(record.arrays.values())))
        if dropped[KEPT]:
            return None
    if not lengths:  # every file is damaged, and named as such
        return None
    if not dropped.any():
        return (
            f"No window is left: the longest clip has {max(lengths.values())} frames at {manifest.fps:g} fps, and a "
            f"window needs {window.observed} + {window.future}. Record for longer, or lower --observed and --future."
        )
    reason, clip = int(dropped.argmax()), max(lengths, key=lengths.__getitem__)
    poses = [_poses(manifest, shard) for shard in islice(shards, MAX_SHARDS)]
    return (
        f'No window is left: the rule "{DROP_REASONS[reason]}" dropped {dropped[reason]:,} of {dropped.sum():,}. '
        f"{_cause(reason, [each for shard in poses for each in shard], manifest, dataset)} "
        f"{manifest.command('explain', clip)} lists the frames."
    )


def _poses(manifest: Manifest, shard: str) -> list[Array]:
    parsed = read_shard(manifest.path("parse", shard), {"positions"}).records
    chosen = read_shard(manifest.path("select", shard), {"row"}).records
    return [selected(parsed[clip].arrays["positions"], {"select": chosen[clip].arrays}) for clip in chosen]


def _cause(reason: int, clips: list[Array], manifest: Manifest, dataset: Dataset) -> str:
    skeleton, settings, poses = dataset.recorded, manifest.settings, np.concatenate(clips)
    reach = np.linalg.norm(poses - poses[:, skeleton.root_index, None], axis=-1)
    if reason == MISSING:
        return _missing_cause(np.isnan(poses[..., 0]), dataset)
    if reason == SHORT and dataset.head and dataset.foot:
        heights = reach[:, skeleton.index(dataset.head)] + reach[:, skeleton.index(dataset.foot)]
        return (
            f"The body measures {np.fmin.reduce(heights):,.0f} mm from {dataset.head} through {skeleton.root} to "
            f"{dataset.foot}, under the limit of {settings['min_height_mm']:g}. "
            "Check the units, or lower --min-height-mm; 0 turns it off."
        )
    if reason == FAR:
        joint = int((reach > settings["max_reach_mm"]).sum(axis=0).argmax())
        return (
            f"The joint {skeleton.joints[joint]} is up to {np.fmax.reduce(reach[:, joint]):,.0f} mm from "
            f"{skeleton.root}, over the limit of {settings['max_reach_mm']:g}. "
            f"Check the units, or raise --max-reach-mm; 0 turns it off. {dataset.joint_remedy}"
        ).rstrip()
    if reason == JUMP:
        steps = np.concatenate([np.diff(clip[:, skeleton.root_index], axis=0) for clip in clips])
        return (
            f"The joint {skeleton.root} moves up to {np.fmax.reduce(np.linalg.norm(steps, axis=-1)):,.0f} mm in a "
            f"frame, over the limit of {settings['max_step_mm']:g}. Check the units and that the rows are of one "
            "person, or raise --max-step-mm; 0 turns it off."
        )
    if reason == UNLABELLED:
        return "No frame has a label. Add the label files to --raw, or pass --no-labelled-only."
    return "The windows' last observed poses are interpolated. Prepare the recording at its own frame rate."


def _missing_cause(is_missing: Array, dataset: Dataset) -> str:
    """Say which frames or joints are missing, and what to do, from the mask `is_missing` (frames, joints)."""
    is_empty = is_missing.all(axis=1)
    shares = is_missing[~is_empty].sum(axis=0) / len(is_missing)
    if shares.max() <= is_empty.mean():
        return (
            f"There is no pose in {is_empty.sum():,} of {len(is_missing):,} frames, and no window may span such a gap. "
            "Check the times or frame numbers, or lower --observed and --future."
        )
    worst = [joint for joint in np.argsort(-shares, kind="stable") if shares[joint] >= shares.max() / 2]
    named = ", ".join(f"{dataset.recorded.joints[joint]} in {shares[joint]:.0%}" for joint in worst[:MAX_JOINTS])
    more = f", and {len(worst) - MAX_JOINTS} more joints" if len(worst) > MAX_JOINTS else ""
    remedy = dataset.joint_remedy.rstrip(".") or "Lower --observed and --future"
    return f"A window needs every joint in every frame. Missing are: {named} of the frames{more}. {remedy}."
