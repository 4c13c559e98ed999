"""Finding the people in a video's frames with a detector."""

from collections.abc import Iterator

import cv2
import numpy as np

from posecast.core.arrays import Array

from .frames import Frames
from .network import Network

MIN_CONFIDENCE, SAME_PERSON_OVERLAP, MAX_PEOPLE = 0.25, 0.45, 20
PADDING = 114


def find_people(detector: Network, video: Frames, rows: Array) -> Iterator[Array]:
    """Yield the detections (people, 5) of each clip row: left, top, right, bottom in dataset pixels, and confidence."""
    outer, turn = np.array(detector.size), video.to_upright
    shrink = (outer / turn.size(video.size)).min()
    width, height = np.rint(np.array(turn.size(video.size)) * shrink).astype(int).clip(1).tolist()
    left, top = ((outer - (width, height)) // 2).tolist()

    def letterbox(frame: object) -> Array:
        image = np.full((outer[1], outer[0], 3), PADDING, np.uint8)
        image[top : top + height, left : left + width] = turn.apply(video.image(frame, turn.size((width, height))))
        return image

    for candidates in detector.map(letterbox, video.frames(rows)):
        people = suppress_overlaps(candidates)
        corners = (people[:, :4] - (left, top, left, top)).clip(0, (width, height, width, height))
        people[:, :4] = turn.undo(corners, (width, height)) / (shrink * video.scale)
        yield people


def suppress_overlaps(candidates: Array) -> Array:
    """Apply non-maximum suppression to rows of centre x, y, width, height, confidence. Return corners, best first."""
    sure = candidates[candidates[:, 4] >= MIN_CONFIDENCE]
    sure[:, :2] -= sure[:, 2:4] / 2
    kept = cv2.dnn.NMSBoxes(sure[:, :4].tolist(), sure[:, 4].tolist(), 0, SAME_PERSON_OVERLAP)
    people = sure[np.array(kept, int)[:MAX_PEOPLE]]
    people[:, 2:4] += people[:, :2]
    return people
