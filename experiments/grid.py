"""A sweep's plan: from a grid of values to the runs that it stands for."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Self

from posecast.cache.manifest import Manifest
from posecast.core.errors import SettingsError
from posecast.core.hashing import fingerprint
from posecast.train.progress import stored_settings
from posecast.train.scoring.protocols import PROTOCOLS, horizons_ms
from posecast.train.settings import GATE_OPTIONS, GATED_MODEL, TrainSettings, choose_settings

from .results import read_result

MAX_RUNS = 10_000


@dataclass(frozen=True)
class Point:
    folder: Path
    variant: str  # its name without the seed
    given: dict[str, Any]  # to `train`
    settings: TrainSettings
    stamp: str  # of all that its result depends on

    @property
    def spelled_out(self) -> dict[str, Any]:
        """For resuming, where a setting that is left out would keep the value of an earlier trial."""
        return {key: value for key, value in asdict(self.settings).items() if value or key != "batch_size"}

    def result(self) -> dict[str, Any]:
        """Empty unless it is of these settings and shards."""
        stored = read_result(self.folder)
        return stored if stored.get("stamp") == self.stamp else {}

    def is_done(self) -> bool:
        return bool(self.result().get("finished"))


@dataclass(frozen=True, kw_only=True)
class Sweep:
    dataset: str
    grid: dict[str, list[Any]]  # values to try for settings of `train`
    shared: dict[str, Any] = field(default_factory=dict)  # settings of every run
    protocol: str = "all"
    at_ms: list[int] = field(default_factory=list)  # the table's columns
    actions: list[str] = field(default_factory=list)  # the rows of each run's own table; on h36m all by default

    @classmethod
    def from_recipe(cls, tables: Mapping[str, Mapping[str, Any]], dataset: str | None) -> Self:
        grid = {key.replace("-", "_"): values for key, values in tables.get("grid", {}).items()}
        try:
            plan = cls(grid=grid, shared={}, **{**tables.get("sweep", {}), **({"dataset": dataset} if dataset else {})})
        except TypeError:
            raise SettingsError("[sweep] needs dataset, and may have protocol, at_ms and actions") from None
        if not grid or not all(isinstance(values, list) and values for values in grid.values()):
            raise SettingsError("[grid] needs a list of values for each setting, as in seed = [0, 1, 2]")
        if (runs := prod(map(len, grid.values()))) > MAX_RUNS:
            raise SettingsError(f"[grid] makes {runs:,} runs, over the limit of {MAX_RUNS:,}")
        if plan.protocol not in PROTOCOLS or not isinstance(plan.at_ms, list) or not isinstance(plan.actions, list):
            raise SettingsError(f"[sweep] takes lists for at_ms and actions, and a protocol of {', '.join(PROTOCOLS)}")
        return plan

    def points(self, manifest: Manifest, out: Path, flags: Mapping[str, Any]) -> list[Point]:
        """All runs, checked. A flag for a setting of the grid narrows it to that value."""
        grid = {key: [flags[key]] if key in flags else values for key, values in self.grid.items()}
        base = {"model": GATED_MODEL} if "iaa" in grid else {}  # also for the runs without the gate
        runs = {}
        for values in product(*grid.values()):
            own = dict(zip(grid, values, strict=True))
            given = {**base, **self.shared, **flags, **own}
            # TOML has no null, so "none" stands for it.
            absent = {key for key in ("iaa", "control") if given.get(key) == "none"}
            if "iaa" in absent or "fuse_images" in own:
                gated = given.get("iaa", "none") != "none"
                absent |= set() if gated else set(GATE_OPTIONS) - ({"control"} if given.get("fuse_images") else set())
            own, given = ({key: some[key] for key in some if key not in absent} for some in (own, given))
            runs[_name(own)] = (_name({key: own[key] for key in own if key != "seed"}), given)

        def settle(given: Mapping[str, Any]) -> TrainSettings:
            return choose_settings(self.dataset, manifest.settings, given)

        with_features = any(settle(given).with_features for _, given in runs.values())
        shared = {"with_features": True} if with_features else {}  # models are compared on the same windows
        done = manifest.finished(manifest.window_stages(with_features))
        data = fingerprint(
            {stage: {shard: header.digest for shard, header in done[stage].items()} for stage in done},
            {name: clip["split"] for name, clip in manifest.clips.items() if "skeleton" in clip["files"]},
        )
        points = []
        for name, (variant, given) in runs.items():
            if "model" not in given and (started := stored_settings(out / name)):  # the default may have changed
                given |= {"model": started.model}
            settings = settle(given | shared)
            self._check_columns(manifest, settings)
            # Values at their default are left out, so that a setting added later outdates no result.
            chosen = {
                f.name: getattr(settings, f.name) for f in fields(settings) if getattr(settings, f.name) != f.default
            }
            stamp = fingerprint(data, chosen, self.protocol)
            points.append(Point(out / name, variant, given | shared, settings, stamp))
        return points

    def _check_columns(self, manifest: Manifest, settings: TrainSettings) -> None:
        horizons = horizons_ms(settings.future or 0, manifest.fps)
        unknown = [ms for ms in self.at_ms if ms not in horizons] + [
            a for a in self.actions if a not in manifest.actions
        ]
        if unknown:
            raise SettingsError(f"[sweep] asks for {unknown[0]!r}, which is no action and none of {horizons} ms")


def _name(values: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in values.items()) or "plain"
