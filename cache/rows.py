"""One array that is spread over many shards, read through memory maps."""

import mmap
import os
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError

from .shard import Place, file_identity

# Each map holds a file descriptor. Of the usual limit of 1024, 3/8 keeps a few hundred shards mapped.
_OPEN_FILES = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1  # Windows states no limit
MAX_MAPS = min(_OPEN_FILES * 3 // 8, 4096) if _OPEN_FILES > 0 else 4096


class Rows:
    """A view of the arrays at `places`, concatenated. It holds no open file, so it survives fork and pickle."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.places = list(places)
        self.starts = [0, *accumulate(place.shape[0] for place in places)]
        self.dtype = np.dtype(places[0].dtype if places else np.float32)
        self.shape = (self.starts[-1], *(places[0].shape[1:] if places else ()))
        self.nbytes = int(np.prod(self.shape)) * self.dtype.itemsize

    def take(self, rows: Array, count: int = 1, offsets: Array | None = None) -> Array:
        """Return (len(rows), count, ...): `count` rows from each start in `rows`, consecutive or at its `offsets`."""
        taken = np.empty((len(rows), count, *self.shape[1:]), self.dtype)
        order, end = rows.argsort(), 0  # shard by shard, so that none is mapped twice
        for number, row in zip(order.tolist(), rows[order].tolist(), strict=True):
            if row >= end:
                shard = bisect(self.starts, row) - 1
                mapped, start, end = _map(self.places[shard]), self.starts[shard], self.starts[shard + 1]
            first = row - start
            taken[number] = mapped[slice(first, first + count) if offsets is None else first + offsets[number]]
        return taken

    def span(self, row: int, count: int) -> Array:
        """Return a read-only view of `count` rows from `row` on, which must lie in one shard."""
        shard = bisect(self.starts, row) - 1
        return _map(self.places[shard])[row - self.starts[shard] :][:count]

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """Yield each shard's first row, and a copy of its rows."""
        for place, start in zip(self.places, self.starts, strict=False):
            yield start, _map.__wrapped__(place).copy()


@lru_cache(maxsize=MAX_MAPS)
def _map(place: Place) -> Array:
    with place.path.open("rb", buffering=0) as file:
        if file_identity(file.fileno()) != place.identity:
            raise PosecastError(f"{place.path} changed while it was being read: run the command again")
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.ndarray(place.shape, place.dtype, mapped, place.offset)
