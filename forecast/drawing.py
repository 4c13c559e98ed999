"""Writing a file's forecasts: as arrays, as an animation, and over its video."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from posecast.core.arrays import Array
from posecast.core.files import atomic_file, write_atomically
from posecast.motion.animation import animate
from posecast.motion.known import add_root, tracked_joints

from .recording import Forecasts

OVERLAY_WIDTH = 960
NOW, AHEAD, PATH = (60, 230, 60), (255, 140, 30), (255, 210, 150)


def write_forecasts(made: Forecasts, folder: Path, name: str) -> list[Path]:
    """Write the forecasts to `folder` as arrays (.npz), an animation (.gif) and an overlay (.mp4). Return the paths.

    The animation shows the middle forecast. The overlay needs a video and a known camera.
    """
    paths = [folder / f"{name}.forecast{suffix}" for suffix in (".npz", ".gif", ".mp4")]
    fps = made.dataset.fps
    with atomic_file(paths[0]) as file:
        times = made.parsed["time"][made.frames] if "time" in made.parsed else made.frames / fps
        arrays: dict[str, Any] = {"frame": made.frames, "time": times, "future": made.futures, "radius": made.radii}
        arrays |= {"joints": tracked_joints(made.skeleton), "fps": fps, "units": "mm", "up": made.up}
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    frame, future = made.frames[middle := len(made.frames) // 2], add_root(made.futures[middle], made.skeleton)
    truth = add_root(made.positions[frame + 1 - made.observed : frame + 1 + len(future)], made.skeleton)
    title = f"{name}, from frame {frame}"
    write_atomically(
        paths[1], animate(truth, made.observed, future, skeleton=made.skeleton, fps=fps, up=made.up, title=title)
    )
    if not (made.video and made.dataset.project):
        return paths[:2]
    from posecast.pipeline.vision.writing import video_bytes

    write_atomically(paths[2], video_bytes(_overlay(made), "libx264", "mp4", fps))
    return paths


def _overlay(made: Forecasts) -> Iterator[Array]:
    """Yield each frame with its pose, the pose forecast for the farthest horizon, and each joint's trajectory."""
    import cv2

    from posecast.pipeline.vision.video import open_video

    assert made.video and made.dataset.project
    project, length = made.dataset.project, len(made.positions)
    futures, shown = dict(zip(made.frames.tolist(), made.futures, strict=True)), np.arange(length)
    with open_video(made.video, made.parsed, made.dataset) as video:
        shown = shown[video.covers(shown)]
        size = (OVERLAY_WIDTH, 2 * round(OVERLAY_WIDTH * video.size[1] / video.size[0] / 2))

        def draw(image: Array, lines: Array, colour: tuple[int, int, int], width: int) -> None:
            points = (project(lines) * video.scale * size[0] / video.size[0]).clip(-1e4, 1e4)
            whole = np.rint(points[np.isfinite(points).all(axis=(1, 2))]).astype(np.int32)
            cv2.polylines(image, list(whole), False, colour, width, cv2.LINE_AA)

        for decoded, frame in zip(video.frames(shown), shown.tolist(), strict=True):
            image = np.ascontiguousarray(video.image(decoded, size)[..., :3])
            if frame in futures:
                draw(image, futures[frame].swapaxes(0, 1), PATH, 1)
                draw(image, add_root(futures[frame][-1], made.skeleton)[made.skeleton.bones], AHEAD, 2)
            draw(image, add_root(made.positions[frame], made.skeleton)[made.skeleton.bones], NOW, 2)
            for row, (words, colour) in enumerate(
                {"now": NOW, f"in {made.futures.shape[1] / made.dataset.fps:.2g} s": AHEAD}.items(), 1
            ):
                cv2.putText(image, words, (12, 28 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, colour, 2, cv2.LINE_AA)
            yield image
