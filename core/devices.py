"""Choosing the device that --device means, for the trainer and the image networks."""

import logging
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .errors import PosecastError, SettingsError
from .settings import Settings, setting

log = logging.getLogger(__name__)

# A scheduler or a user sets one of these to give a process GPUs.
GPU_VARIABLES = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES")
NO_GPU = ("", "-1", "NoDevFiles")


@dataclass(frozen=True, kw_only=True)
class Machine(Settings):
    """The number of workers and the device. These settings are never stored, and never decide a result."""

    jobs: int | None = setting(None, "Number of parallel workers.  [default: one for each core]", low=1)
    device: str = setting("auto", "Where networks run: auto, cpu, cuda or cuda:N.")

    @property
    def workers(self) -> int:
        if self.jobs:
            return self.jobs
        import joblib

        return int(joblib.cpu_count())


@cache
def cpu_has_bfloat16() -> bool:
    return (about := Path("/proc/cpuinfo")).exists() and "avx512_bf16" in about.read_text()


def choose_device(asked: str = "auto", local_rank: int | None = None) -> str:
    """Return the torch device that --device means here: "cpu", "cuda" or "cuda:N".

    Under torchrun, `local_rank` picks this process's GPU. A GPU that was asked for, or given to this job, and that
    torch cannot drive is an error. Any other unusable GPU causes a warning, and the CPU is used.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", asked):
        raise SettingsError(f"--device must be auto, cpu, cuda (for a GPU) or cuda:N, not {asked!r}")
    given = any(os.environ.get(name, "") not in NO_GPU for name in GPU_VARIABLES)
    required = given or asked != "auto"
    # Importing torch takes seconds, which a machine with no NVIDIA driver is spared.
    if asked == "cpu" or not (required or "torch" in sys.modules or shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    device = asked if ":" in asked else "cuda" if local_rank is None else f"cuda:{local_rank}"
    if torch.cuda.is_available():
        if int(device.partition(":")[2] or 0) >= (count := torch.cuda.device_count()):
            raise SettingsError(f"--device {device} is not on this machine, whose last GPU is cuda:{count - 1}")
        capability = torch.cuda.get_device_capability(device)
        if _has_kernels(torch.cuda.get_arch_list(), capability):
            return device
        problem = f"has no kernels for this GPU's compute capability {capability[0]}.{capability[1]}"
        major = capability[0]
    elif gpu := _installed_gpu():
        problem, major = f"cannot drive this machine's {gpu[0]}", gpu[1]
    elif given:
        problem, major = "finds no GPU, although this job was given one", 0
    elif required:
        raise SettingsError(f"--device {asked} is not on this machine, which has no GPU that this process may use")
    else:
        return "cpu"
    # CUDA 12.6 is the last whose wheels run on Maxwell to Volta, and it has no kernels for Blackwell.
    wheel, driver = ("cu130", 580) if major >= 10 else ("cu126", 525)
    message = (
        f"torch {torch.__version__} {problem}. With a driver from {driver} on, install the {wheel} wheel: `pip install "
        f"--force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/{wheel}`"
    )
    if required:
        raise PosecastError(f"{message}. Or give --device cpu.")
    log.warning("%s. Until then the CPU is used.", message)
    return "cpu"


def _has_kernels(architectures: list[str], capability: tuple[int, int]) -> bool:
    """Return whether torch's build runs on a GPU: sm_80 code runs on 8.x, and compute_80 (PTX) on 8.0 and later."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    return not built or any(  # a ROCm build names its architectures otherwise
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    )


def _installed_gpu() -> tuple[str, int] | None:
    """Return a description of the first GPU that this process may use, and its major compute capability."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in NO_GPU or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    found = re.match(r"(.+), (.+), (\d+)\.\d", subprocess.run(query, capture_output=True, text=True).stdout)
    return (f"{found[1]} with driver {found[2]}", int(found[3])) if found else None
