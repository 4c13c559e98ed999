"""Stage 2: choose the body to forecast, the one whose joints vary most.

`row` gives, for each frame, the chosen body's row in the parse arrays, or -1 where it is absent.
`candidate` and `score` list every body ID and its variance in mm², best first.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.pipeline.datasets import Dataset

from .stage import Stage


def select_body(parsed: Arrays) -> Arrays:
    candidates = np.unique(parsed["body"])
    scores = np.array([_variance(parsed["positions"][parsed["body"] == body]) for body in candidates])
    order = np.argsort(-scores, kind="stable")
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


def _variance(positions: Array) -> float:
    """Return var(x) + var(y) + var(z), with all present joints of all frames pooled."""
    axes = positions.reshape(-1, 3).T.astype(np.float64, order="C")
    present = ~np.isnan(axes[0])
    return float(axes.compress(present, axis=1).var(axis=1).sum()) if present.any() else 0.0


def stage(dataset: Dataset, settings: Mapping[str, Any], machine: Machine) -> Stage:
    return Stage(
        work=lambda clip: select_body(clip.earlier["parse"]),
        reads=("parse",),
        only=("frame", "body", "positions", "action"),
    )
