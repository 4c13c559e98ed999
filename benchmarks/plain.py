"""The usual way to do each job, written plainly. The benchmarks time it and the tests compare with it."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def parse_skeleton(content: bytes) -> tuple[list[int], list[int], np.ndarray]:
    """Line by line, converting only the five numbers needed: each sighting's frame, body ID and (25, 5)."""
    lines = iter(content.decode().splitlines())
    frames, bodies, sightings = [], [], []
    for frame in range(int(next(lines))):
        for _ in range(int(next(lines))):
            frames.append(frame)
            bodies.append(int(next(lines).split()[0]))
            joints = []
            for _ in range(int(next(lines))):
                f = next(lines).split()
                joints.append([float(f[0]), float(f[1]), float(f[2]), float(f[5]), float(f[6])])
            sightings.append(joints)
    return frames, bodies, np.array(sightings)


def network_inputs(
    video: Path,
    corners: Mapping[int, Sequence[int]],
    side: int = 300,
    mean: Sequence[float] = IMAGENET_MEAN,
    deviation: Sequence[float] = IMAGENET_DEVIATION,
) -> Iterator[np.ndarray]:
    """(1, 3, side, side) for each frame in `corners`. Others are not converted, and decoding stops at the last."""
    capture = cv2.VideoCapture(str(video))
    for frame in range(max(corners) + 1):
        capture.grab()
        if frame in corners:
            left, top = map(int, corners[frame])
            image = Image.fromarray(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))
            small = image.crop((left, top, left + 900, top + 900)).resize((side, side), Image.Resampling.BILINEAR)
            scaled = (np.asarray(small, np.float32) / 255 - np.float32(mean)) / np.float32(deviation)
            yield scaled.transpose(2, 0, 1)[None]


def encode_videos(folder: Path) -> None:
    """From the videos, `b3.onnx` and `corners.json` in `folder` to `features.npy` there."""
    import onnxruntime

    session, vectors = onnxruntime.InferenceSession(folder / "b3.onnx"), []
    for video, corners in json.loads((folder / "corners.json").read_text()).items():
        vectors += [session.run(None, {"x": x})[0][0] for x in network_inputs(folder / video, dict(corners))]
    np.save(folder / "features.npy", vectors)


if __name__ == "__main__":
    encode_videos(Path(sys.argv[1]))
