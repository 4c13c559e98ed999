"""The images of --control shuffled-images."""

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError


def of_other_clips(clips: Array, seed: int) -> Array:
    """Return, for each window, a random one of another clip: always the same clip for the windows of one."""
    first, counts = np.unique(clips, return_index=True, return_counts=True)[1:]
    if len(first) < 2:
        raise PosecastError("--control shuffled-images needs two clips with images in each split")
    random = np.random.default_rng(seed)
    ring, donors = random.permutation(len(first)), np.empty(len(first), int)
    donors[ring] = np.roll(ring, 1)
    return first[donors[clips]] + random.integers(counts[donors[clips]])
