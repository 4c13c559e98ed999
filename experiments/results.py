"""The score that a sweep keeps in each run's folder, and the check that it is up to date. No torch is imported."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from posecast.cache import Windows
from posecast.cache.manifest import SPLITS, Manifest
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.hashing import fingerprint
from posecast.train.data.windows import data_fingerprint
from posecast.train.resuming import differences, is_past
from posecast.train.run import Run
from posecast.train.scoring.protocols import choose_windows
from posecast.train.settings import Config

RESULT = "result.json"


class Result(msgspec.Struct, kw_only=True):
    identity: str | None = None  # versions up to 0.4.0 stored none
    finished: bool
    epochs: float
    as_published: bool  # whether the run had a paper's settings and length
    losses: dict[str, tuple[float | None, float | None]]  # for training and validation: the run's, and the paper's
    published: dict[str, Any]  # as `published_figures` gives them
    paper: float | None  # as `published_mpjpe` gives it
    scores: dict[str, Any]  # as `evaluate` gives them


@dataclass(frozen=True)
class ResultStore:
    """The store writes and reads runs' scores for one preparation and protocol, and ignores stale scores."""

    manifest: Manifest
    protocol: str
    _shards: dict[bool, str] = field(default_factory=dict)
    _windows: dict[tuple[object, ...], list[Windows]] = field(default_factory=dict)

    def identity(self, config: Config) -> str:
        """Return a hash of all that decides a score: the settings, the model's code, the shards and the protocol."""
        with_features = config.settings.with_features
        if with_features not in self._shards:
            self._shards[with_features] = self.manifest.identity(with_features)
        return fingerprint(config.identity, self._shards[with_features], self.protocol)

    def write(self, folder: Path, config: Config, result: Result) -> None:
        result.identity = self.identity(config)
        write_atomically(folder / RESULT, msgspec.json.encode(result))

    def read(self, folder: Path, config: Config) -> Result | None:
        """Return the score in `folder`, or None unless it was computed for `config`, these shards and this protocol."""
        result = _read(folder)
        if result is None:
            return None
        if result.identity:
            return result if result.identity == self.identity(config) else None
        try:
            return result if self._is_confirmed(result, Run.open(folder), config) else None
        except PosecastError:  # the run is damaged, or the shards are unfinished
            return None

    def _is_confirmed(self, result: Result, run: Run, config: Config) -> bool:
        """Return whether an old score without an identity matches `config` and the shards. No weights are read."""
        history = run.progress().history
        if differences(run, config) or is_past(run, config.settings) or not history:
            return False
        if (result.epochs, result.finished) != (history[-1]["epoch"], run.is_finished):
            return False
        scores = result.scores
        training, validation, _ = self._splits(run.observed, run.settings.future, run.settings.with_features)
        test = self._splits(scores["observed"], scores["future"], scores["with_features"])[-1]
        actions = Counter(test.actions[action] for action in test.index["action"][choose_windows(test, self.protocol)])
        return (
            run.fingerprint == data_fingerprint(training, validation)
            and (scores["fingerprint"], scores["protocol"]) == (test.fingerprint, self.protocol)
            and {name: action["windows"] for name, action in scores["per_action"].items()} == actions
        )

    def _splits(self, observed: int, future: int | None, with_features: bool) -> list[Windows]:
        if (key := (observed, future, with_features)) not in self._windows:
            self._windows[key] = [
                Windows.of(self.manifest, split, observed=observed, future=future, with_features=with_features)
                for split in SPLITS
            ]
        return self._windows[key]


def is_scored(folder: Path) -> bool:
    """Return whether the run in `folder` was trained to its end and scored there."""
    result = _read(folder)
    return result is not None and result.finished


def _read(folder: Path) -> Result | None:
    try:
        return msgspec.json.decode((folder / RESULT).read_bytes(), type=Result)
    except (FileNotFoundError, msgspec.DecodeError):  # a damaged score is computed again
        return None
