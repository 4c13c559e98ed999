"""One array that lies in many shards, read through memory maps."""

import mmap
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from .errors import PosecastError
from .shard import Array, Place, file_identity


class Rows:
    """The arrays at `places`, end to end. Holds no open file, so it survives fork and pickle."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.places = list(places)
        self.starts = np.cumsum([0] + [place.shape[0] for place in places])
        self.dtype = np.dtype(places[0].dtype if places else np.float32)
        self.shape = (int(self.starts[-1]), *(places[0].shape[1:] if places else ()))
        self.nbytes = int(np.prod(self.shape)) * self.dtype.itemsize

    def take(self, rows: Array, count: int = 1) -> Array:
        """`count` consecutive rows from each of `rows`, as (len(rows), count, ...)."""
        taken = np.empty((len(rows), count, *self.shape[1:]), self.dtype)
        owner = np.searchsorted(self.starts, rows, side="right") - 1
        for shard in np.unique(owner):
            mine = owner == shard
            local = rows[mine, None] - self.starts[shard] + np.arange(count)
            taken[mine] = _map(self.places[shard])[local]
        return taken

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """Each shard's first row, and a copy of its rows."""
        for place, start in zip(self.places, self.starts.tolist(), strict=False):
            yield start, _map.__wrapped__(place).copy()


@lru_cache(maxsize=96)  # each map holds a file descriptor, and readers must work with 256
def _map(place: Place) -> Array:
    with place.path.open("rb", buffering=0) as file:
        if file_identity(file.fileno()) != place.identity:
            raise PosecastError(f"{place.path} changed while it was being read: run the command again")
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.ndarray(place.shape, place.dtype, mapped, place.offset)
