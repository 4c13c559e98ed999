"""The shard format: write it, verify it, read it. Needs only NumPy and h5py."""

from .errors import PosecastError
from .skeleton import Skeleton
from .windows import Windows

__all__ = ["PosecastError", "Skeleton", "Windows"]
