"""The recordings that windows come from, identified by content, so that a renamed copy is still recognised."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np

from posecast.core.arrays import Array

PROJECTIONS = 4
TOLERANCE_MM = 0.15  # allows for the rounding of a file that is saved again with 4 decimals of a metre
ANCHOR_SPACING, ANCHOR_REACH = 8, 40  # in frames: the mean gap between anchors, and one that is seldom exceeded
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing

# `file` is the size and CRC of the raw file, or 0 if they are unknown. `frames` and `signature` describe the poses.
# `start` and `stop` are shares of the recording's length, so that they hold at any frame rate.
STRETCH = np.dtype(
    [("file", "<u8"), ("frames", "<i4"), ("signature", "<f4", PROJECTIONS), ("start", "<f4"), ("stop", "<f4")]
)


class Provenance:
    """A set of recordings, or of stretches of them. `a | b` is the union.

    Two recordings are the same if their files have the same bytes, or their poses agree to about 0.1 mm.
    `anchors` are hashes of some of their frames, as `find_anchors` gives them, by which a trimmed copy is recognised.
    """

    def __init__(self, stretches: Iterable[tuple[Any, ...]] | Array = (), anchors: Iterable[Array] = ()) -> None:
        self.anchors = np.unique(np.concatenate([np.empty(0, "<u8"), *anchors]))
        self.stretches = np.array(stretches if isinstance(stretches, np.ndarray) else list(stretches), STRETCH)

    def __len__(self) -> int:
        return len(self.stretches)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Provenance) and self._rows() == other._rows()

    def __or__(self, other: "Provenance") -> "Provenance":
        stretches = np.frombuffer(b"".join(sorted(self._rows() | other._rows())), STRETCH)
        return Provenance(stretches, [self.anchors, other.anchors])

    def to_json(self) -> dict[str, Any]:
        return {key: base64.b64encode(getattr(self, key).tobytes()).decode() for key in ("stretches", "anchors")}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        stretches, anchors = (
            base64.b64decode(text, validate=True) for text in (stored["stretches"], stored.get("anchors", ""))
        )
        return cls(np.frombuffer(stretches, STRETCH), [np.frombuffer(anchors, "<u8")])

    def shared_frames(self, positions: Array) -> tuple[int, int] | None:
        """Return the start and stop of the part of a recording that repeats a part of one of these, if there is one."""
        frames, hashes = find_anchors(positions)
        frames = frames[self.anchors.searchsorted(hashes, "right") > self.anchors.searchsorted(hashes)]
        return (frames[0] - ANCHOR_REACH, frames[-1] + ANCHOR_REACH) if len(frames) else None

    def matches(self, other: "Provenance") -> Iterator[tuple[int, int]]:
        """Yield the pairs of indices into `self.stretches` and `other.stretches` that are of the same recording."""
        ours, theirs = self.stretches, other.stretches
        for row, found in _near(ours["file"], theirs["file"], 0):
            if ours["file"][row]:
                yield from ((row, match) for match in found.tolist())
        # Sorting by length and one projection leaves few candidates, however many recordings there are.
        keys = [each["frames"] * 1e6 + each["signature"][:, 0].astype(float) for each in (ours, theirs)]
        for row, found in _near(keys[0], keys[1], TOLERANCE_MM):
            is_close = (np.abs(theirs["signature"][found] - ours["signature"][row]) <= TOLERANCE_MM).all(axis=1)
            if ours["signature"][row].any():  # a recording with no pose has a zero signature
                yield from ((row, match) for match in found[is_close].tolist())

    def _rows(self) -> set[bytes]:
        return set(self.stretches.view(f"V{STRETCH.itemsize}").tolist())


def signature(positions: Array) -> Array:
    """Return a recording's signature: a few pseudo-random projections of `positions` (frames, joints, 3), in mm.

    The signatures of two recordings differ by about the root-mean-square difference of their poses. Which axis is
    up does not matter.
    """
    frames, joints, _ = positions.shape
    sizes = np.fmax(np.abs(positions), 0).reshape(frames, joints * 3)  # NaN becomes 0
    by_frame = sizes @ _weights(joints, 1).repeat(3, axis=0)
    return np.asarray((by_frame * _weights(frames, 2)).sum(axis=0))


def find_anchors(positions: Array) -> tuple[Array, Array]:
    """Return the numbers and hashes of about every eighth frame. The content chooses them, so a cut does not move them.

    A hash covers three frames that differ, since unrelated recordings may hold the same rest pose. Which axis is up
    does not matter.
    """
    bits = np.fmax(np.abs(positions), 0).astype("<f4").view("<u4").sum(axis=-1, dtype="<u8")
    poses = bits @ (np.arange(1, 2 * bits.shape[1], 2, dtype="<u8") ** 9)
    first, second, third = poses[:-2], poses[1:-1], poses[2:]
    hashes = ((first * _GOLDEN + second) * _GOLDEN + third) * _GOLDEN
    frames = np.flatnonzero((first != second) & (second != third) & (hashes < 2**64 // ANCHOR_SPACING))
    return frames, hashes[frames]


@lru_cache(maxsize=512)
def _weights(count: int, salt: int) -> Array:
    """Return (count, PROJECTIONS) pseudo-random weights. A formula makes them, as NumPy's generators may change."""
    rates = np.sqrt(np.array([2.0, 3, 5, 7]) * 11**salt)
    return np.sin(np.arange(1.0, count + 1)[:, None] ** 2 * rates) * np.sqrt(2 / max(count, 1))


def _near(ours: Array, theirs: Array, tolerance: float) -> Iterator[tuple[int, Array]]:
    """Yield each index of `ours` with the indices of the values in `theirs` within `tolerance`, if there are any."""
    order = theirs.argsort()
    first, last = theirs[order].searchsorted(ours - tolerance), theirs[order].searchsorted(ours + tolerance, "right")
    for row in np.flatnonzero(last > first).tolist():
        yield row, order[first[row] : last[row]]
