"""Choosing the device that --device means."""

from dataclasses import dataclass

from posecast.core.settings import Settings, setting

from .errors import SettingsError


def resolve_device(asked: str, gpus: int) -> str:
    """The torch device that --device means on a machine with this many CUDA devices."""
    known = ["auto", "cpu", *(["cuda"] if gpus else []), *(f"cuda:{number}" for number in range(gpus))]
    if asked not in known:
        raise SettingsError(f"--device {asked} is not on this machine, which has: {', '.join(known)}")
    return asked if asked != "auto" else "cuda" if gpus else "cpu"


@dataclass(frozen=True, kw_only=True)
class Machine(Settings):
    """How work is done. Never stored, and never part of a result."""

    jobs: int | None = setting(None, "Workers.  [default: one a core]", low=1)
    device: str = setting("auto", "Where networks run: auto, cpu, cuda or cuda:N.")

    @property
    def workers(self) -> int:
        import joblib

        return self.jobs or int(joblib.cpu_count())
