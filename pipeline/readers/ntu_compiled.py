"""A compiled reader for `.skeleton` text as NTU wrote it. Any other text is left to the slower `ntu` parser.

Its floats equal a standard parser's bit for bit: at most 15 digits, scaled by at most 1e22, are rounded only once.
"""

from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.compiling import compiled, inner

SPACE, RETURN, NEWLINE, MINUS, PLUS, POINT, ZERO, E, N, A = b" \r\n-+.0ENa"
POWERS = np.array([float(10**exponent) for exponent in range(23)])
MIN_BODY_BYTES = 25 * 24


def parse_text(text: bytes, max_frames: int, max_bodies: int) -> tuple[int, Array, Array, Array] | None:
    """Return the same result as `ntu.parse_carefully`, or None if the text is not exactly in NTU's format."""
    room = len(text) // MIN_BODY_BYTES + 1
    frame, body, numbers = np.empty(room, np.int32), np.empty(room, np.uint64), np.empty((room, 25, 5))
    # The appended NUL is a sentinel: every loop stops at it, so nothing reads past the end.
    frames, count = _read(np.frombuffer(text + b"\n\0", np.uint8), max_frames, max_bodies, frame, body, numbers)
    return (frames, frame[:count], body[:count], numbers[:count]) if frames >= 0 else None


# Each function below takes an offset into the text, and returns the offset after what it read, or -1 if it cannot.


@inner
def _digits(text: Any, at: int, value: Any) -> tuple[int, int]:
    while ZERO <= text[at] <= ZERO + 9:
        value = 10 * value + (text[at] - ZERO)
        at += 1
    return at, value


@inner
def _number(text: Any, at: int) -> tuple[int, float]:
    """Read a number that a space follows."""
    if text[at] == N and text[at + 1] == A and text[at + 2] == N and text[at + 3] == SPACE:
        return at + 4, np.nan
    sign = -1.0 if text[at] == MINUS else 1.0
    first = at + (sign < 0)
    at, mantissa = _digits(text, first, 0)
    length, exponent = at - first, 0
    if length and text[at] == POINT:
        point = at + 1
        at, mantissa = _digits(text, point, mantissa)
        length, exponent = length + at - point, point - at
    if text[at] == E and (text[at + 1] == MINUS or text[at + 1] == PLUS):
        first = at + 2
        at, power = _digits(text, first, 0)
        exponent += 99 if not 0 < at - first < 3 else -power if text[first - 1] == MINUS else power
    if not 0 < length <= 15 or abs(exponent) > 22 or text[at] != SPACE:
        return -1, 0.0
    return at + 1, sign * (mantissa / POWERS[-exponent] if exponent < 0 else mantissa * POWERS[exponent])


@inner
def _skip(text: Any, at: int, fields: int, ends_line: bool) -> int:
    for field in range(fields):
        first = at
        while text[at] > SPACE:
            at += 1
        last = ends_line and field == fields - 1
        end = at + (last and text[at] == RETURN)
        if at == first or text[end] != (NEWLINE if last else SPACE):
            return -1
        at = end + 1
    return at


@inner
def _count(text: Any, at: int, limit: int) -> tuple[int, int]:
    """Read a whole number on a line of its own."""
    end, value = _digits(text, at, 0)
    fits = 0 < end - at < 7 and value <= limit and text[end] <= SPACE
    return _skip(text, at, 1, True) if fits else -1, value


@compiled()
def _read(text: Any, max_frames: int, max_bodies: int, frame: Any, body: Any, numbers: Any) -> tuple[int, int]:
    """Fill `frame`, `body` and `numbers`. Return the counts of frames and rows, or (-1, -1) for unexpected text."""
    at, frames = _count(text, 0, max_frames)
    row = 0
    for index in range(frames if at >= 0 else 0):
        at, bodies = _count(text, at, max_bodies)
        for _ in range(bodies if at >= 0 else 0):
            end, body[row] = _digits(text, at, 0)
            frame[row] = index
            at = _skip(text, end + 1, 9, True) if 0 < end - at < 19 and text[end] == SPACE else -1
            if at < 0:
                return -1, -1
            at, joints = _count(text, at, 25)
            if at < 0 or joints != 25:
                return -1, -1
            for joint in range(25):
                for column in range(5):
                    at, numbers[row, joint, column] = _number(text, at)
                    if at >= 0 and column == 2:  # depth pixels
                        at = _skip(text, at, 2, False)
                    if at >= 0 and column == 4:  # orientation and tracking state
                        at = _skip(text, at, 5, True)
                    if at < 0:
                        return -1, -1
            row += 1
        if at < 0:
            break
    return (frames, row) if at == len(text) - 1 else (-1, -1)
