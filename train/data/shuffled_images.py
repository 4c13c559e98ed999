"""The images of --control shuffled-images."""

import numpy as np

from posecast.core.arrays import Array
from posecast.core.errors import PosecastError


def of_other_clips(clips: Array, seed: int) -> Array:
    """Return, for each window, the index of a random window of another clip, whose image it gets.

    `clips` holds each window's clip number. All windows of a clip draw from the same other clip.
    """
    first, counts = np.unique(clips, return_index=True, return_counts=True)[1:]
    if len(first) < 2:
        raise PosecastError("--control shuffled-images needs two clips with images in each split")
    random = np.random.default_rng(seed)
    ring, donors = random.permutation(len(first)), np.empty(len(first), int)
    donors[ring] = np.roll(ring, 1)
    return first[donors[clips]] + random.integers(counts[donors[clips]])
