"""The usual way to do each job, written plainly. The benchmarks time it and the tests compare with it."""

import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def parse_skeleton(content: bytes) -> tuple[list[int], list[int], np.ndarray]:
    """Line by line, converting only the five numbers needed: each body's frame, body ID and (25, 5)."""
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


def read_positions(path: Path) -> np.ndarray:
    """The body that moves most, as (frames, 25, 3)."""
    _, bodies, numbers = parse_skeleton(path.read_bytes())
    tracks = [numbers[np.array(bodies, np.uint64) == body, :, :3] for body in set(bodies)]
    return max(tracks, key=lambda track: track.reshape(-1, 3).var(axis=0).sum()).astype(np.float32)


def unzip_and_parse(archive: Path, folder: Path) -> None:
    subprocess.run(["unzip", "-qj", archive, "-d", folder], check=True)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.savez(folder / "clips.npz", *pool.map(read_positions, sorted(folder.glob("*.skeleton"))))


def network_input(
    image: Any,
    left: float,
    top: float,
    side: int = 300,
    mean: Sequence[float] = IMAGENET_MEAN,
    deviation: Sequence[float] = IMAGENET_DEVIATION,
) -> np.ndarray:
    """From a PIL image to (1, 3, side, side)."""
    from PIL import Image

    small = image.crop((left, top, left + 900, top + 900)).resize((side, side), Image.Resampling.BILINEAR)
    scaled = (np.asarray(small, np.float32) / 255 - np.float32(mean)) / np.float32(deviation)
    return scaled.transpose(2, 0, 1)[None]


def network_inputs(video: Path, corners: Mapping[int, Sequence[int]], *how: Any) -> Iterator[np.ndarray]:
    """One for each frame in `corners`. Others are not converted, and decoding stops at the last."""
    import cv2
    from PIL import Image

    capture = cv2.VideoCapture(str(video))
    for frame in range(max(corners) + 1):
        capture.grab()
        if frame in corners:
            image = Image.fromarray(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))
            yield network_input(image, *map(int, corners[frame]), *how)


def encode_videos(folder: Path) -> None:
    """From the videos, `b3.onnx` and `corners.json` in `folder` to `features.npy` there."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session, vectors = onnxruntime.InferenceSession(folder / "b3.onnx"), []
    for video, corners in json.loads((folder / "corners.json").read_text()).items():
        vectors += [session.run(None, {"x": x})[0][0] for x in network_inputs(folder / video, dict(corners))]
    np.save(folder / "features.npy", vectors)


def detect_people(detector: Any, video: Path, frames: Sequence[int]) -> Iterator[Any]:
    """One eager call of the torch module `detector` for each of `frames`."""
    import cv2
    import torch
    from torchvision.ops import box_convert, nms

    capture = cv2.VideoCapture(str(video))
    for frame in range(max(frames) + 1):
        capture.grab()
        if frame in frames:
            small = cv2.cvtColor(cv2.resize(capture.retrieve()[1], (640, 360)), cv2.COLOR_BGR2RGB)
            image = cv2.copyMakeBorder(small, 12, 12, 0, 0, cv2.BORDER_CONSTANT, value=(114, 114, 114))
            with torch.no_grad():
                found = detector(torch.from_numpy(image)[None])[0]
            found = found[found[:, 4] > 0.25]
            boxes = box_convert(found[:, :4], "cxcywh", "xyxy")
            yield boxes[nms(boxes, found[:, 4], 0.45)]


class WindowFile:
    """A torch Dataset that reads one window at a time from an HDF5 file of frames."""

    def __init__(self, path: Path, first_rows: np.ndarray) -> None:
        self.path, self.first_rows, self.arrays = path, first_rows, None

    def __len__(self) -> int:
        return len(self.first_rows)

    def __getitem__(self, number: int) -> tuple[np.ndarray, ...]:
        if self.arrays is None:  # each worker opens the file once
            import h5py

            file = h5py.File(self.path)
            self.arrays = file["positions"], file["features"]
        first = self.first_rows[number]
        poses = self.arrays[0][first : first + 42]
        poses -= poses[11, 8].copy()
        return poses[:12], poses[12:], self.arrays[1][first + 11].astype(np.float32)


def as_published(model: Any) -> Any:
    """`model` with its graph convolutions in their authors' order: broadcast products, then the bias."""
    for conv in model.modules():
        if hasattr(conv, "adjacency"):
            conv.forward = lambda h, conv=conv: conv.adjacency @ (h @ conv.weight.T) + conv.bias
    return model


def train_step(model: Any, optimiser: Any, batch: tuple[Any, Any]) -> float:
    import torch

    loss = model.loss(*batch)[0]
    optimiser.zero_grad()
    loss.backward()
    if model.clip_norm:
        torch.nn.utils.clip_grad_norm_(model.parameters(), model.clip_norm)
    optimiser.step()
    return loss.item()


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
