"""Working out which shards Slurm jobs must still make, and the commands that make them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from posecast.cache.manifest import Manifest
from posecast.core.hashing import fingerprint
from posecast.core.settings import flag
from posecast.pipeline.stages.stage import Stage

from .ledger import Ledger
from .script import Workload
from .site import Resources


def stage_workloads(
    manifest: Manifest, stages: Mapping[str, Stage], wanted: Sequence[str], site: Mapping[str, Resources]
) -> list[Workload]:
    """Return one workload for CPUs and one for GPUs, with `wanted` and all the stages that those read.

    Damaged or deleted input is tried again whenever the sources have changed: a repaired archive has the
    fingerprints of the damaged one, so its shards look finished.
    """
    done, tried, missing = manifest.finished(wanted), Ledger(manifest).tried(), dict[str, set[str]]()
    for name in (name for name in stages if name in done):
        retried = {shard for shard, header in done[name].items() if header.problems and name not in tried}
        upstream = set().union(*(missing[earlier] for earlier in stages[name].reads))
        missing[name] = {*manifest.pending(name, done), *retried, *(upstream & manifest.stages[name]["shards"].keys())}
    workloads, shards = [], list(manifest.members())
    for kind, resources in (("skeletons", replace(site["cpu"], nodes=1)), ("images", one_device(site["gpu"]))):
        names = [name for name in missing if stages[name].needs_gpu == (kind == "images")]
        workloads.append(
            Workload(
                kind=kind,
                resources=resources,
                commands=[[name, manifest.dataset, *where(manifest), "--skip-damaged"] for name in names],
                items=shards,
                missing=frozenset().union(*(missing[name] for name in names)),
                keys=[fingerprint(shards, manifest.stages[name]) for name in names],
                stages=names,
            )
        )
    return workloads


def one_device(resources: Resources) -> Resources:
    return replace(resources, gpus=min(resources.gpus, 1), nodes=1)


def where(manifest: Manifest) -> list[str]:
    return as_flags({"cache": manifest.folder.parents[1], "name": manifest.folder.name})


def as_flags(values: Mapping[str, Any]) -> list[str]:
    """Return `values` as command-line flags, such as `--epochs=5`."""
    words = []
    for key, value in values.items():
        if key == "options":
            words += [f"--option={name}={json.dumps(each)}" for name, each in value.items()]
        elif isinstance(value, bool):
            words.append(flag(key if value else f"no_{key}"))
        else:
            words.append(f"{flag(key)}={value.absolute() if isinstance(value, Path) else value}")
    return words
