"""Reading and writing safetensors files as NumPy arrays, with checksums and JSON metadata."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.numpy

from posecast.core.arrays import Array, Arrays
from posecast.core.errors import PosecastError
from posecast.core.files import write_atomically
from posecast.core.hashing import checksum

BEST, CHECKPOINT, RADIUS = "best.safetensors", "checkpoint.safetensors", "radius.safetensors"
PLAIN_FOLDER = "without-image"  # with --fuse-images, the subfolder of the run that is trained without images


def write_tensors(path: Path, arrays: Mapping[str, Array], **metadata: Any) -> None:
    metadata["crc32"] = {name: checksum(array) for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(dict(arrays), {key: json.dumps(v) for key, v in metadata.items()}))


def read_metadata(path: Path) -> dict[str, Any]:
    with _opened(path) as (_, metadata):
        return metadata


def read_tensors(path: Path, prefix: str = "") -> Arrays:
    """Return the verified arrays whose names start with `prefix`, keyed by the rest of each name."""
    with _opened(path) as (file, metadata):
        arrays = {name: file.get_tensor(name) for name in metadata["crc32"] if name.startswith(prefix)}
        if wrong := [name for name, array in arrays.items() if checksum(array) != metadata["crc32"][name]]:
            raise ValueError(f"{wrong[0]} has a wrong checksum")
        return {name.removeprefix(prefix): array for name, array in arrays.items()}


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safetensors.safe_open(path, "np") as file:
            stored = file.metadata()
            yield file, {key: json.loads(stored[key]) for key in ("crc32", *stored)}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        remedy = (
            "delete it, and the run's `posecast train` command makes it again" if path.name == RADIUS else "restore it"
        )
        raise PosecastError(f"{path} is damaged ({error}): {remedy}") from None
