"""Stage 2: choose the body to forecast, the one whose joints vary most and that is no ghost.

A ghost is furniture that a tracker takes for a person. Its left and right bones differ in length.

`row` gives, for each frame, the chosen body's row in the parse arrays, or -1 where it is absent.
`candidate` and `score` list every body ID and its variance in mm², best first and ghosts last.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.core.settings import Settings, setting
from posecast.motion.skeleton import Skeleton
from posecast.pipeline.datasets import Dataset

from .stage import Stage

GHOST_MM, GHOST_RATIO = 50, 2.5  # a ghost's asymmetry exceeds GHOST_MM, and GHOST_RATIO times another body's


@dataclass(frozen=True, kw_only=True)
class SelectSettings(Settings):
    allow_ghosts: bool = setting(False, "Choose the body that varies most even if it is furniture, as the paper does.")


def select_body(parsed: Arrays, skeleton: Skeleton | None = None) -> Arrays:
    """Return the stage's arrays for a clip's `parse` arrays. If `skeleton` is given, ghost bodies are ranked last."""
    candidates = np.unique(parsed["body"])
    bodies = [parsed["positions"][parsed["body"] == body] for body in candidates]
    scores, is_ghost = np.array([_variance(body) for body in bodies]), np.zeros(len(bodies), bool)
    if skeleton and len(bodies) > 1:
        asymmetries = np.array([asymmetry(body, skeleton) for body in bodies])
        is_ghost = (asymmetries > GHOST_MM) & (asymmetries > GHOST_RATIO * np.fmin.reduce(asymmetries))
    order = np.lexsort((-scores, is_ghost))
    row = np.full(len(parsed["action"]), -1, "<i4")
    if len(candidates):
        rows = np.flatnonzero(parsed["body"] == candidates[order[0]])
        frames, first = np.unique(parsed["frame"][rows], return_index=True)
        row[frames] = rows[first]
    return {"row": row, "candidate": candidates[order], "score": scores[order]}


def selected(rows: Array, earlier: Mapping[str, Arrays]) -> Array:
    """Return the chosen body's row of a parse array for each frame, NaN where that body is absent."""
    if "select" not in earlier:  # a dataset with one body, always there
        return rows
    absent = np.full((1, *rows.shape[1:]), np.nan, rows.dtype)
    return np.concatenate([rows, absent])[earlier["select"]["row"]]


def asymmetry(positions: Array, skeleton: Skeleton) -> float:
    """Return the mean difference in length between left and right bones, in mm, or NaN if no pair was seen."""
    pairs = np.array([[skeleton.index(joint) for joint in pair] for pair in skeleton.pairs], int).reshape(-1, 2)
    parents = np.array(skeleton.parents)
    pairs = pairs[(parents[pairs] >= 0).all(axis=1)]
    differences = np.diff(np.linalg.norm(positions[:, pairs] - positions[:, parents[pairs]], axis=-1))
    seen = differences[np.isfinite(differences)]
    return float(np.abs(seen).mean()) if len(seen) else np.nan


def _variance(positions: Array) -> float:
    """Return var(x) + var(y) + var(z), with all present joints of all frames pooled."""
    axes = positions.reshape(-1, 3).T.astype(np.float64, order="C")
    present = ~np.isnan(axes[0])
    return float(axes.compress(present, axis=1).var(axis=1).sum()) if present.any() else 0.0


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    allow_ghosts = SelectSettings.pick(settings).allow_ghosts
    return Stage(
        work=lambda clip: select_body(clip.earlier["parse"], None if allow_ghosts else dataset.recorded),
        # --allow-ghosts changes few clips, so the stage is redone in place, and the others keep their image features.
        extent={"allow_ghosts": True} if allow_ghosts else {},
        version=1 if dataset.user_named else 2,  # version 1 chose ghosts, but never saw several bodies in a user's file
        reads=("parse",),
        only=("frame", "body", "positions", "action"),
    )
