"""How much memory there is, and how much a training step will take."""

import logging
import os
import sys
from pathlib import Path

import torch
from torch import Tensor

from posecast.core.errors import PosecastError
from posecast.train.models.model import Model
from posecast.train.network import Network
from posecast.train.run import Run

from .distributed import ProcessGroup

log = logging.getLogger(__name__)

GB = 1 << 30
CGROUPS = Path("/sys/fs/cgroup")
# Weights, their average, gradients and Adam's two moments; on a CPU also the best epoch's and the copies for saving.
COPIES_OF_WEIGHTS = {"cuda": 5, "cpu": 14}
COPIES_OF_POSES = 6  # while a batch is augmented
WORKSPACE = 1.3  # a factor on the saved activations, for the backward pass's temporaries and the allocator's waste


def free_bytes(group: ProcessGroup) -> int:
    """Return the bytes of memory free for this process. On a CPU, container and Slurm limits are respected."""
    if group.device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(group.device)[0]
    sharing = min(int(os.environ.get("LOCAL_WORLD_SIZE", group.size)), group.size)  # the processes on this node
    if sys.platform != "linux":
        import psutil  # not used on Linux, where psutil needs the `resource` module and ignores a job's limit

        return int(psutil.virtual_memory().available) // sharing
    limits = [int(os.environ.get("SLURM_MEM_PER_NODE", 0)) << 20]
    for line in groups.read_text().splitlines() if (groups := Path("/proc/self/cgroup")).exists() else []:
        own = Path(line.split(":", 2)[2].lstrip("/"))
        for level in (own, *own.parents):
            files = [CGROUPS / level / "memory.max", CGROUPS / "memory" / level / "memory.limit_in_bytes"]
            limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    available, used = _kernel_bytes("/proc/meminfo", "MemAvailable:"), _kernel_bytes("/proc/self/status", "VmRSS:")
    return min([available, *(limit - used for limit in limits if limit)]) // sharing


def _kernel_bytes(file: str, key: str) -> int:
    return int(Path(file).read_text().partition(key)[2].split()[0]) << 10


def plan_memory(run: Run, model: type[Model], windows: int, group: ProcessGroup) -> tuple[int, int]:
    """Return the number of parameters and the bytes left for data, or refuse a step that will not fit."""
    with torch.device(model.probe_device):
        network = Network(run, model, for_training=True)
        small, large = (_step_bytes(network, run, size) for size in (2, 4))
    fixed = COPIES_OF_WEIGHTS[group.device.type] * sum(weights.nbytes for weights in network.parameters())
    each, batch_size = (large - small) // 2 // group.size, min(run.settings.batch_size or 0, windows)
    needed, free = fixed + batch_size * each, free_bytes(group)
    if needed > free:
        fitting = (free - fixed) // each
        remedy = "lower --iaa-layers or --width, or ask for more memory"
        remedy = f"use --batch-size {1 << (fitting.bit_length() - 1)} or less" if fitting >= 2 else remedy
        raise PosecastError(
            f"a step needs about {needed / GB:.2f} GB, and {free / GB:.2f} GB are free on {group.device}: {remedy}"
        )
    parameters = sum(weights.numel() for weights in network.parameters())
    log.info(
        "%d parameters; a step needs about %.2f of %.1f GB free on %s", parameters, needed / GB, free / GB, group.device
    )
    return parameters, int(0.8 * (free - needed))


def _step_bytes(network: Network, run: Run, windows: int) -> int:
    kept: dict[int, torch.UntypedStorage] = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        kept[id(storage)] = storage
        return tensor

    poses = torch.zeros(windows, run.observed + run.settings.future, len(run.skeleton.joints), 3)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        network(poses, torch.zeros(windows, run.image_size) if run.image_size else None)
    return int(WORKSPACE * sum(storage.nbytes() for storage in kept.values()) + COPIES_OF_POSES * poses.nbytes)
