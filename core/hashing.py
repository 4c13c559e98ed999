"""Hashes of settings, and checksums of arrays."""

import hashlib
import json
import zlib
from typing import Any

import numpy as np

from posecast.core.arrays import Array


def fingerprint(*parts: Any) -> str:
    """Return a short hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)
