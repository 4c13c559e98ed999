"""The shard format: write it, verify it, read it. Needs only NumPy and h5py."""

from posecast.core.errors import PosecastError
from posecast.motion.skeleton import Skeleton

from .windows import Windows

__all__ = ["PosecastError", "Skeleton", "Windows"]
