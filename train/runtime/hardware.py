"""What the hardware and the allocator offer to the models' fast paths."""

import ctypes
import platform
from functools import cache

import torch

from posecast.core.devices import cpu_has_bfloat16


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return cpu_has_bfloat16()


def keep_freed_memory() -> None:
    """Stop glibc from returning large freed blocks to the system, since each step would page them in again."""
    trim_threshold, mmap_threshold = -1, -3  # as mallopt numbers them
    for option in (trim_threshold, mmap_threshold) if platform.libc_ver()[0] == "glibc" else ():
        ctypes.CDLL(None).mallopt(option, 2**31 - 1)
