"""Pictures of what the stages chose: previews, contact sheets, and the crops themselves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from posecast.cache.manifest import Manifest
from posecast.cache.shard import read_shard
from posecast.core.arrays import Array, Arrays
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import write_atomically
from posecast.core.parts import take_part
from posecast.pipeline.datasets import Dataset, load_dataset
from posecast.pipeline.sources.raw import DamagedInputError, RawFile, SourceGoneError
from posecast.pipeline.stages.crop import in_pixels
from posecast.pipeline.vision.frames import scaled_square, square
from posecast.pipeline.vision.images import resize
from posecast.pipeline.vision.video import open_video

from .anomalies import most_anomalous, worst_anomaly
from .explain import clip_records

CHOSEN, REJECTED, BOX, PERSON, TEXT = (60, 230, 60), (255, 60, 60), (255, 220, 0), (70, 190, 255), (235, 235, 235)
LEGEND = {"chosen body": CHOSEN, "rejected body": REJECTED, "crop": BOX, "detected person": PERSON}
BLANK_SIZE, BACKGROUND, INPUT_PX, LINE_PX = (1920, 1080), 32, 300, 26


def preview(manifest: Manifest, clip: str, frame: int | None = None) -> Array:
    """RGB: the frame with its bodies and its box, and the backbone's input."""
    return _with_legend(_tile(manifest, clip, frame, (1280, 720)))


def contact_sheet(manifest: Manifest, count: int) -> Array:
    skeleton = load_dataset(manifest.dataset, manifest.description).recorded
    tiles = [_tile(manifest, clip, None, (533, INPUT_PX)) for clip in most_anomalous(manifest, skeleton, count)]
    if not tiles:
        raise PosecastError(f"no clip is prepared yet: run {manifest.command('prepare')}")
    columns = min(2 if len(tiles) <= 12 else 3, len(tiles))
    tiles += [np.full_like(tiles[0], BACKGROUND)] * (-len(tiles) % columns)
    return _with_legend(np.vstack([np.hstack(tiles[row : row + columns]) for row in range(0, len(tiles), columns)]))


def save(picture: Array, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise SettingsError(f"--out must end in .png or .jpg, not {path.name}")
    write_atomically(path, cv2.imencode(path.suffix, picture[..., 2::-1])[1].tobytes())


def write_crops(manifest: Manifest, folder: Path, part: str | None) -> list[dict[str, Any]]:
    """Write each crop as `folder/<clip>/<frame>.jpg`, and return the problems with videos."""
    dataset, problems = load_dataset(manifest.dataset, manifest.description), []
    for shard in manifest.finished(["crop"], take_part(manifest.members(), part))["crop"]:
        for clip, record in read_shard(manifest.path("crop", shard)).records.items():
            files, crop = manifest.clips[clip]["files"], record.arrays
            if "video" not in files or not crop:
                continue
            paths = [folder / clip.replace("/", "_") / f"{frame:06d}.jpg" for frame in crop["frame"]]
            try:
                with open_video(RawFile(files["video"]), crop, dataset) as video:
                    for frame, box, path in zip(video.frames(crop["frame"]), crop["box"], paths, strict=True):
                        save(video.cut(frame, box), path)
            except DamagedInputError as error:
                for path in paths:  # they may show the wrong frames
                    path.unlink(missing_ok=True)
                problems.append({"stage": "crop", "clip": clip, "state": "damaged", "message": str(error)})
            except SourceGoneError as error:
                problems.append({"stage": "crop", "clip": clip, "state": "gone", "message": str(error)})
    return problems


def _tile(manifest: Manifest, clip: str, frame: int | None, size: tuple[int, int]) -> Array:
    dataset = load_dataset(manifest.dataset, manifest.description)
    arrays = {stage: record.arrays for stage, record in clip_records(manifest, clip).items()}
    doubt, length = worst_anomaly(arrays, dataset.recorded), len(arrays["parse"]["action"])
    frame = doubt.frame if frame is None else frame
    if not 0 <= frame < length:
        raise SettingsError(f"--frame {frame} is not among the {length} frames of {clip}, numbered from 0")
    image, scale, absent = _frame_image(manifest, dataset, clip, frame, length)

    height, width = image.shape[:2]
    shrink = min(size[0] / width, size[1] / height)
    view = resize(image, (round(width * shrink), round(height * shrink))).copy()
    crop = arrays.get("crop", {})
    boxes = crop["box"][crop["frame"] == frame] if crop else np.empty((0, 4))
    people = crop["person"][crop["person_frame"] == frame] if "person" in crop else np.empty((0, 5))
    for colour, rectangles in ((PERSON, people[:, :4]), (BOX, boxes)):
        for corners in np.rint(rectangles * scale * shrink).astype(int).tolist():
            cv2.rectangle(view, corners[:2], corners[2:], colour, 2)
    _draw_bodies(view, arrays, dataset, frame, scale * shrink, on_video=not absent)

    tile = np.full((size[1] + 2 * LINE_PX, size[0] + INPUT_PX + 20, 3), BACKGROUND, np.uint8)
    tile[2 * LINE_PX :, : view.shape[1]][: len(view)] = view
    corner = (size[0] + 6, 2 * LINE_PX)
    if len(boxes) and not absent:
        side = manifest.settings["input_px"]
        seen = cv2.resize(resize(square(image, *scaled_square(boxes[0], scale)), (side, side)), (INPUT_PX, INPUT_PX))
        tile[corner[1] :, corner[0] :][:INPUT_PX, :INPUT_PX] = seen
    else:
        _write(tile, absent or "no crop at this frame", corner[0] + 10, corner[1] + INPUT_PX // 2)
    _write(tile, f"{clip}, frame {frame}: {doubt.why}", 4, 2 * LINE_PX - 8)
    return tile


def _frame_image(manifest: Manifest, dataset: Dataset, clip: str, frame: int, length: int) -> tuple[Array, float, str]:
    """The frame and its scale; or a blank one, and why."""
    files, absent = manifest.clips[clip]["files"], "no video"
    if "video" in files:
        try:
            with open_video(RawFile(files["video"]), {"length": np.array([length])}, dataset) as video:
                (decoded,) = video.frames(np.array([frame]))
                return video.image(decoded), video.scale, ""
        except DamagedInputError:
            absent = "damaged video"
        except SourceGoneError:
            absent = "the video has gone"
    return np.full((*(dataset.frame_size or BLANK_SIZE)[::-1], 3), 64, np.uint8), 1.0, absent


def _draw_bodies(
    view: Array, arrays: Mapping[str, Arrays], dataset: Dataset, frame: int, zoom: float, on_video: bool
) -> None:
    parsed = arrays["parse"]
    rows = np.flatnonzero(parsed["frame"] == frame)
    points = in_pixels(parsed, dataset)[rows] * zoom
    if np.isnan(points).all() and not np.isnan(parsed["positions"][rows]).all():
        points = _sketch(parsed["positions"][rows], view.shape[0] * (0.4 if on_video else 0.9))
    for row, joints in zip(rows, points.clip(-1e4, 1e4), strict=True):
        colour = CHOSEN if "select" not in arrays or arrays["select"]["row"][frame] == row else REJECTED
        for joint, parent in enumerate(dataset.recorded.parents):
            if parent >= 0 and not np.isnan(ends := joints[[joint, parent]]).any():
                cv2.polylines(view, [np.rint(ends).astype(np.int32)], False, colour, 2, cv2.LINE_AA)


def _sketch(positions: Array, height: float) -> Array:
    """With no camera known: the pose along its two longest axes, in the top left corner."""
    low, high = np.nanmin(positions, axis=(0, 1)), np.nanmax(positions, axis=(0, 1))
    across, up = np.argsort(high - low)[1:]
    flat = np.stack([positions[..., across] - low[across], high[up] - positions[..., up]], axis=-1)
    return flat * height / max((high - low)[up], 1) + 12


def _with_legend(picture: Array) -> Array:
    strip = np.full((LINE_PX + 10, picture.shape[1], 3), BACKGROUND, np.uint8)
    for number, (name, colour) in enumerate(LEGEND.items()):
        _write(strip, name, 4 + 180 * number, LINE_PX, colour)
    return np.vstack([picture, strip])


def _write(picture: Array, words: str, x: int, y: int, colour: tuple[int, int, int] = TEXT) -> None:
    cv2.putText(
        picture, words.encode(errors="replace").decode(), (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA
    )
