"""Writing a file's forecasts: as arrays, as an animation, and over its video."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.files import atomic_file, write_atomically
from posecast.motion.animation import animate
from posecast.train.run import Run

from .recording import Forecasts

OVERLAY_WIDTH = 960
NOW, AHEAD, PATH = (60, 230, 60), (255, 140, 30), (255, 210, 150)


def write_forecasts(run: Run, made: Forecasts, folder: Path, name: str) -> list[Path]:
    """The animation shows the middle forecast. The overlay needs a video and a known camera."""
    paths = [folder / f"{name}.forecast{suffix}" for suffix in (".npz", ".gif", ".mp4")]
    with atomic_file(paths[0]) as file:
        more: Any = {"units": "mm"} | ({} if made.radii is None else {"radius": made.radii})
        np.savez(file, frame=made.frames, future=made.futures, joints=run.skeleton.joints, fps=run.fps, **more)
    frame, future = made.frames[middle := len(made.frames) // 2], made.futures[middle]
    truth = made.positions[frame + 1 - run.observed : frame + 1 + len(future)]
    title = f"{name}, from frame {frame}"
    write_atomically(
        paths[1], animate(truth, run.observed, future, skeleton=run.skeleton, fps=run.fps, up=None, title=title)
    )
    if not (made.video and made.dataset.project):
        return paths[:2]
    from posecast.pipeline.vision.writing import video_bytes

    write_atomically(paths[2], video_bytes(_overlay(run, made), "libx264", "mp4", run.fps))
    return paths


def _overlay(run: Run, made: Forecasts) -> Iterator[Array]:
    """Each frame with its pose, the pose forecast for the farthest horizon, and each joint's way there."""
    import cv2

    from posecast.pipeline.vision.video import open_video

    assert made.video and made.dataset.project
    project, length = made.dataset.project, len(made.positions)
    futures, shown = dict(zip(made.frames.tolist(), made.futures, strict=True)), np.arange(length)
    shown = shown[: length - made.dataset.spare_frames(length)]
    with open_video(made.video, length, made.dataset) as video:
        size = (OVERLAY_WIDTH, 2 * round(OVERLAY_WIDTH * video.size[1] / video.size[0] / 2))

        def draw(image: Array, lines: Array, colour: tuple[int, int, int], width: int) -> None:
            points = (project(lines) * video.scale * size[0] / video.size[0]).clip(-1e4, 1e4)
            whole = np.rint(points[np.isfinite(points).all(axis=(1, 2))]).astype(np.int32)
            cv2.polylines(image, list(whole), False, colour, width, cv2.LINE_AA)

        for decoded, frame in zip(video.frames(shown), shown.tolist(), strict=True):
            image = np.ascontiguousarray(video.image(decoded, size)[..., :3])
            if frame in futures:
                draw(image, futures[frame].swapaxes(0, 1), PATH, 1)
                draw(image, futures[frame][-1][run.skeleton.bones], AHEAD, 2)
            draw(image, made.positions[frame][run.skeleton.bones], NOW, 2)
            for row, (words, colour) in enumerate({"now": NOW, f"in {run.future / run.fps:.2g} s": AHEAD}.items(), 1):
                cv2.putText(image, words, (12, 28 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, colour, 2, cv2.LINE_AA)
            yield image
