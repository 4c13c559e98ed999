"""This module places the square crop around a person. Coordinates are pixels of the dataset's frame size."""

import numpy as np

from posecast.core.arrays import Array

# What a frame's centre came from; the `crop` stage stores an index into this list.
ORIGINS = ("crops on the skeleton", "crops on a detected box", "crops on the last box", "crops before any box")
SKELETON, DETECTED, HELD, UNDETECTED = range(len(ORIGINS))

MAX_OFFSET_PX = 100_000  # a joint next to the camera projects arbitrarily far
BODY_MARGIN = 0.08  # how far a body reaches beyond its joints, as a share of their longer extent
MIN_OVERLAP = 0.25  # intersection over union of a box and the skeleton that it matches


def extents(pixels: Array) -> Array:
    """Reduce (frames, joints, 2) to the (left, top, right, bottom) of the present joints, NaN if there are none."""
    return np.hstack([edge.reduce(pixels, axis=1, initial=np.nan) for edge in (np.fmin, np.fmax)], dtype=np.float64)


def centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:4]) / 2


def squares(middles: Array, side: int) -> Array:
    corners = np.rint(middles.clip(-MAX_OFFSET_PX, MAX_OFFSET_PX)).astype("<i4") - side // 2
    return np.concatenate([corners, corners + side], axis=-1)


def overlap(boxes: Array, other: Array) -> Array:
    """Return the intersection over union of each of `boxes` with the single box `other`."""
    shared = (np.minimum(boxes[:, 2:4], other[2:4]) - np.maximum(boxes[:, :2], other[:2])).clip(0).prod(axis=1)
    areas = (boxes[:, 2:4] - boxes[:, :2]).prod(axis=1) + (other[2:4] - other[:2]).prod()
    return shared / np.maximum(areas - shared, 1e-9)


def pick_person(people: Array, skeleton: Array | None) -> Array | None:
    """Pick the detection that best overlaps the bounding box `skeleton`, or the most confident if that is None."""
    if not len(people):
        return None
    if skeleton is None:
        return people[people[:, 4].argmax()]
    body = skeleton + BODY_MARGIN * (skeleton[2:] - skeleton[:2]).max() * np.array([-1, -1, 1, 1])
    shares = overlap(people, body)
    return people[shares.argmax()] if shares.max() >= MIN_OVERLAP else None


def follow_person(people: list[Array], skeletons: Array, match: bool) -> tuple[Array, Array]:
    """Return each frame's crop centre and its index in `ORIGINS`.

    The centre is that of the frame's detection, else of the last detection, else of the bounding box in `skeletons`.
    With `match`, a detection must overlap that box; without, the most confident detection is taken.
    """
    middles, origins = centres(skeletons), np.full(len(skeletons), UNDETECTED, np.uint8)
    last = None
    for frame, boxes in enumerate(people):
        box = pick_person(boxes, skeletons[frame] if match else None)
        last = last if box is None else box
        if last is not None:
            middles[frame], origins[frame] = centres(last), HELD if box is None else DETECTED
    return middles, origins
