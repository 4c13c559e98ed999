"""The site file, slurm.toml: a cluster's partitions, resources and set-up lines. See docs/clusters.md."""

import os
import re
import shlex
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from posecast.core.errors import SettingsError
from posecast.core.settings import Settings, setting
from posecast.recipes.reading import read_toml

DEFAULT_FILE = Path("slurm.toml")
# The kinds of job, each with the tables that it takes its values from. A later table overrides an earlier one.
TABLES = {"cpu": ("cpu",), "gpu": ("gpu",), "train": ("gpu", "train")}


@dataclass(frozen=True, kw_only=True)
class Resources(Settings):
    partition: str | None = setting(None, "sbatch's --partition.")
    account: str | None = setting(None, "sbatch's --account.")
    time: str | None = setting(None, "sbatch's --time.")
    memory: str | None = setting(None, "sbatch's --mem.")
    cpus: int | None = setting(None, "Cores on each node.", low=1)
    gpus: int = setting(0, "GPUs on each node.")
    gpu_type: str | None = setting(None, "The kind of GPU, as --gres names it.")
    nodes: int = setting(1, "Nodes for one run.", low=1)
    tasks: int = setting(16, "Maximum number of tasks in one job array.", low=1)
    running: int | None = setting(None, "Maximum number of an array's tasks that run at once.", low=1)
    warning_s: int = setting(120, "Seconds before the time limit at which a task saves.", low=1, high=65535)
    requeues: int = setting(50, "Maximum number of times that a task requeues itself.")
    options: str = setting("", "Further sbatch options, one a line.")
    setup: str = setting("", "Shell lines to run first.")
    python: str = setting(shlex.quote(sys.executable), "Shell words that start Python.")

    @property
    def names_cores(self) -> bool:
        return bool(self.cpus or re.search(r"--cpus-per|(?:^|\s)-c", self.options))

    def option_words(self) -> list[list[str]]:
        try:
            return [words for line in self.options.splitlines() if (words := shlex.split(line, comments=True))]
        except ValueError as error:
            raise SettingsError(f"options: {str(error).lower()}") from None

    def clusters(self) -> list[str]:
        """Return the clusters that `options` or the environment send a job to. "" stands for the local one."""
        words = " ".join(word for line in self.option_words() for word in line)
        named = re.findall(r"(?:^| )(?:--clusters?[= ]|-M ?)(\S+)", words)
        default = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS", "")
        return (named[-1] if named else default).split(",")


def read_site(path: Path | None) -> dict[str, Resources]:
    """Read the resources for each kind of job. Keys outside a table apply to all, but `gpus` not to CPU jobs."""
    path = path or DEFAULT_FILE
    site = read_toml(path) if path != DEFAULT_FILE or path.exists() else {}
    shared = {key: value for key, value in site.items() if not (key in TABLES and isinstance(value, dict))}
    resources = {}
    for kind, tables in TABLES.items():
        values = shared | {"gpus": 0} if kind == "cpu" else {"gpus": 1} | shared
        for table in tables:
            values |= {} if table in shared else site.get(table, {})
        try:
            resources[kind] = _checked(values)
        except SettingsError as error:
            raise SettingsError(f"{path}: {str(error).removeprefix('--')}") from None
    return resources


def _checked(values: dict[str, Any]) -> Resources:
    known = [item.name for item in fields(Resources)]
    for key, value in values.items():
        if key not in known:
            raise SettingsError(f"{key} is not one of {', '.join(known)}, nor the table [cpu], [gpu] or [train]")
        if key in ("options", "setup"):
            values[key] = "\n".join(map(str, value)) if isinstance(value, list) else value
        elif isinstance(value, str) and not value.isprintable():
            raise SettingsError(f"{key} must be one line")
    resources = Resources(**values)
    resources.option_words()
    return resources
