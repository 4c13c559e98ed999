"""A stand-in for the person detector."""

import numpy as np


class FixedDetector:
    """Finds the same two people, and a weaker double of one, in every image."""

    size, weights_sha256, images = (640, 384), "1" * 64, 0

    def __init__(self, person):
        left, top, right, bottom = person / 3 + np.array([0, 12, 0, 12])
        actor = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        self.found = [[*actor, 0.6], [*actor, 0.5], [600, 112, 40, 40, 0.9], [50, 50, 9, 9, 0.1]]

    def map(self, prepare, items):
        for image in map(prepare, items):
            assert image.shape == (384, 640, 3)
            assert (image[:12] == 114).all()
            self.images += 1
            yield np.array(self.found, np.float32)
