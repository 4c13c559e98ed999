"""Drawing synthetic people, and their chair if they have one, as 1080p frames."""

from collections.abc import Iterator

import cv2
import numpy as np

from posecast.core.arrays import Array
from posecast.pipeline.datasets import kinect

from .people import Stance

# Forward, up and left, as for poses.
_SEAT = [(-0.14, 0.43, -0.25), (-0.14, 0.43, 0.25), (-0.62, 0.43, 0.25), (-0.62, 0.43, -0.25)]
_BACK = [(-0.62, 0.43, -0.25), (-0.62, 0.43, 0.25), (-0.66, 1.0, 0.25), (-0.66, 1.0, -0.25)]


def draw_frames(poses: Array, stance: Stance, chair: bool, random: np.random.Generator) -> Iterator[Array]:
    """Yield an RGB frame for each pose. Colours are random, so that only the chair can predict the action."""

    def colour(low: int, high: int) -> list[int]:
        return [int(value) for value in random.integers(low, high, 3)]

    width, height = kinect.FRAME_SIZE
    room = np.empty((height, width, 3), np.uint8)
    room[:760], room[760:] = colour(190, 230), colour(130, 170)
    clothes, wood = (
        colour(30, 110),
        [value + offset for value, offset in zip(colour(0, 30), (130, 70, 20), strict=True)],
    )
    if chair:
        seat, back = (_pixels(stance.to_camera(np.array(face))) for face in (_SEAT, _BACK))
        feet = _pixels(stance.to_camera(np.array(_SEAT) * (1, 0, 1)))
        cv2.polylines(room, list(np.stack([seat, feet], axis=1)), False, wood, 14)
        for face in (seat, back):
            cv2.fillConvexPoly(room, face, wood)
            cv2.polylines(room, [face], True, (60, 30, 10), 10)
    skeleton = kinect.recorded()
    bones = skeleton.bones
    for points in _pixels(poses):
        frame = room.copy()
        cv2.polylines(frame, list(points[bones]), False, clothes, 34)
        cv2.circle(frame, points[skeleton.index("head")].tolist(), 40, (225, 180, 150), -1)
        yield frame


def _pixels(metres: Array) -> Array:
    return np.rint(kinect.project(metres * 1000)).astype(np.int32)
