"""How much memory there is, and how much a training step will take."""

import ctypes
import gc
import os
import platform
from pathlib import Path

import psutil
import torch
from torch import Tensor

from posecast.core.errors import PosecastError
from posecast.train.models.model import Model

GB = 1 << 30
# Weights, their average, gradients and Adam's two moments; on a CPU also the copies made while saving a checkpoint.
COPIES_OF_WEIGHTS = {"cuda": 5, "cpu": 11}
WORKSPACE = 1.3  # the backward pass's own tensors and the allocator's waste, beside those kept for it
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of mallopt


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step would page them in again."""
    for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
        _glibc("mallopt", option, 2**31 - 1)


def free_bytes(device: torch.device) -> int:
    """On a CPU this heeds the limit of a container or a Slurm job, which the machine's total hides."""
    gc.collect()  # what an earlier run left with the allocators is free too
    _glibc("malloc_trim", 0)
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    used = psutil.Process().memory_info().rss
    return int(min([psutil.virtual_memory().available, *(limit - used for limit in _job_limits())]))


def check_step_fits(
    model: Model, joints: int, image_size: int, batch_size: int, free: int, device: str, processes: int
) -> int:
    """The bytes that each process needs besides its data. `model` is on the meta device, so nothing is allocated."""
    fixed = COPIES_OF_WEIGHTS[device] * sum(p.nbytes for p in model.parameters())
    kept = [_kept_for_backward(model, windows, joints, image_size) for windows in (2, 4)]
    each = int(WORKSPACE * (kept[1] - kept[0]) / 2 / processes)
    needed = fixed + batch_size * each
    if needed <= free:
        return needed
    fitting = (free - fixed) // each
    if fitting < 2:
        raise PosecastError(
            f"this model needs about {fixed / GB:.1f} GB at any --batch-size, and {free / GB:.1f} GB are free "
            f"on the {device}: lower --iaa-layers or --width, or ask for more memory"
        )
    raise PosecastError(
        f"a batch of {batch_size} needs about {needed / GB:.1f} GB, and {free / GB:.1f} GB are free on the "
        f"{device}: use --batch-size {1 << (fitting.bit_length() - 1)} or less"
    )


def _kept_for_backward(model: Model, windows: int, joints: int, image_size: int) -> int:
    kept: dict[int, Tensor] = {}

    def note(tensor: Tensor) -> Tensor:
        whole = tensor if tensor._base is None else tensor._base
        kept[id(whole)] = whole
        return tensor

    poses = torch.empty(windows, model.observed + model.future, joints, 3, device="meta")
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model.loss(poses, torch.empty(windows, image_size, device="meta"))
    return sum(tensor.nbytes for tensor in kept.values())


def _job_limits() -> list[int]:
    limits = [int(os.environ.get("SLURM_MEM_PER_NODE", 0)) << 20]
    groups = Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for level in (group, *group.parents):
            for file in (f"{level}/memory.max", f"memory/{level}/memory.limit_in_bytes"):
                path = Path("/sys/fs/cgroup", file)
                if path.exists() and (text := path.read_text().strip()).isdigit():
                    limits.append(int(text))
    return [limit for limit in limits if limit]


def _glibc(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)
