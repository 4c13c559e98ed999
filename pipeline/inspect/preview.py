"""Pictures of what the stages chose: previews, contact sheets, and the crops themselves."""

from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np

from posecast.cache.manifest import Manifest
from posecast.cache.missing import Problem
from posecast.cache.shard import read_shard
from posecast.core.arrays import Array, Arrays
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.files import write_atomically
from posecast.core.parts import take_part
from posecast.motion.axes import find_up, rotate
from posecast.motion.skeleton import Skeleton
from posecast.pipeline.datasets import Dataset, load_dataset
from posecast.pipeline.sources.raw import DamagedInputError, RawFile, SourceGoneError
from posecast.pipeline.stages.crop import in_pixels
from posecast.pipeline.vision.frames import Orientation, scaled_square, square
from posecast.pipeline.vision.images import resize
from posecast.pipeline.vision.video import open_video

from .anomalies import most_anomalous, worst_anomaly
from .explain import clip_records

CHOSEN, REJECTED, BOX, PERSON, TEXT = (60, 230, 60), (255, 60, 60), (255, 220, 0), (70, 190, 255), (235, 235, 235)
LEFT, RIGHT = (255, 150, 30), (220, 110, 255)
LEGEND = {"chosen body": CHOSEN, "rejected body": REJECTED, "crop": BOX, "detected person": PERSON}
LEGEND |= {"left": LEFT, "right": RIGHT}
BLANK_SIZE, BACKGROUND, INPUT_PX, LINE_PX = (1920, 1080), 32, 300, 26


def preview(manifest: Manifest, clip: str, frame: int | None = None) -> Array:
    """Return an RGB picture of a frame with its bodies and its crop, beside the backbone's input."""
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


def write_crops(manifest: Manifest, folder: Path, part: str | None) -> list[Problem]:
    """Write each crop as `folder/<clip>/<frame>.jpg`, and return the problems with videos."""
    dataset, problems = load_dataset(manifest.dataset, manifest.description), list[Problem]()
    for shard in manifest.finished(["crop"], take_part(manifest.members(), part))["crop"]:
        for clip, record in read_shard(manifest.path("crop", shard)).records.items():
            files, crop = manifest.clips[clip]["files"], record.arrays
            if "video" not in files or not crop:
                continue
            paths = np.array([folder / clip.replace("/", "_") / f"{frame:06d}.jpg" for frame in crop["frame"]])
            try:
                with open_video(RawFile(files["video"]), crop, dataset) as video:
                    shown = video.covers(crop["frame"])
                    frames = video.frames(crop["frame"][shown])
                    for frame, box, path in zip(frames, crop["box"][shown], paths[shown], strict=True):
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
    anomaly, length = worst_anomaly(arrays, dataset.recorded), len(arrays["parse"]["action"])
    frame = anomaly.frame if frame is None else frame
    if not 0 <= frame < length:
        raise SettingsError(f"--frame {frame} is not among the {length} frames of {clip}, numbered from 0")
    image, scale, turn, absent = _frame_image(manifest, dataset, clip, frame, arrays["parse"])

    width, height = turn.size((image.shape[1], image.shape[0]))
    shrink = min(size[0] / width, size[1] / height)
    view = resize(np.ascontiguousarray(turn.apply(image)), (round(width * shrink), round(height * shrink))).copy()

    def in_view(pixels: Array) -> Array:
        points = pixels[..., :: -1 if turn.transposed else 1] * scale
        return np.where([turn.flip_x, turn.flip_y], (width, height) - points, points) * shrink

    crop = arrays.get("crop", {})
    boxes = crop["box"][crop["frame"] == frame] if crop else np.empty((0, 4))
    people = crop["person"][crop["person_frame"] == frame] if "person" in crop else np.empty((0, 5))
    for colour, rectangles in ((PERSON, people[:, :4]), (BOX, boxes)):
        for corners in np.rint(in_view(rectangles.reshape(-1, 2, 2))).astype(int).tolist():
            cv2.rectangle(view, corners[0], corners[1], colour, 2)
    _draw_bodies(view, arrays, dataset, frame, in_view, on_video=not absent)

    tile = np.full((size[1] + 2 * LINE_PX, size[0] + INPUT_PX + 20, 3), BACKGROUND, np.uint8)
    tile[2 * LINE_PX :, : view.shape[1]][: len(view)] = view
    corner = (size[0] + 6, 2 * LINE_PX)
    if len(boxes) and not absent:
        side = manifest.settings["input_px"]
        seen = cv2.resize(resize(square(image, *scaled_square(boxes[0], scale)), (side, side)), (INPUT_PX, INPUT_PX))
        tile[corner[1] :, corner[0] :][:INPUT_PX, :INPUT_PX] = turn.apply(seen)
    else:
        _write(tile, absent or "no crop at this frame", corner[0] + 10, corner[1] + INPUT_PX // 2)
    _write(tile, f"{clip}, frame {frame}: {anomaly.why}", 4, 2 * LINE_PX - 8)
    return tile


def _frame_image(
    manifest: Manifest, dataset: Dataset, clip: str, frame: int, parsed: Arrays
) -> tuple[Array, float, Orientation, str]:
    """Return (image, scale, orientation, note). If the video lacks the frame, the image is blank; the note says why."""
    files, absent, rows = manifest.clips[clip]["files"], "no video", np.array([frame])
    if "video" in files:
        try:
            with open_video(RawFile(files["video"]), parsed, dataset) as video:
                if video.covers(rows)[0]:
                    (decoded,) = video.frames(rows)
                    return video.image(decoded), video.scale, video.to_upright, ""
            absent = "no video at this time"
        except DamagedInputError:
            absent = "unusable video"
        except SourceGoneError:
            absent = "the video has gone"
    return np.full((*(dataset.frame_size or BLANK_SIZE)[::-1], 3), 64, np.uint8), 1.0, Orientation(), absent


def _draw_bodies(
    view: Array,
    arrays: Mapping[str, Arrays],
    dataset: Dataset,
    frame: int,
    in_view: Callable[[Array], Array],
    on_video: bool,
) -> None:
    parsed, skeleton = arrays["parse"], dataset.recorded
    rows = np.flatnonzero(parsed["frame"] == frame)
    points, poses = in_view(in_pixels(parsed, dataset)[rows]), parsed["positions"][rows]
    if (np.isnan(points).all() or not (on_video or dataset.frame_size)) and np.isfinite(poses).any():
        up = dataset.up or find_up(parsed["positions"], skeleton, dataset.head, dataset.foot)
        points = _sketch(poses, skeleton, up, np.array(view.shape[1::-1]) * (0.4 if on_video else 1))
    for row, joints in zip(rows, points.clip(-1e4, 1e4), strict=True):
        colour = CHOSEN if "select" not in arrays or arrays["select"]["row"][frame] == row else REJECTED
        seen = ~np.isnan(joints[:, 0])
        pixels = np.rint(np.nan_to_num(joints)).astype(np.int32)
        bones = skeleton.bones[seen[skeleton.bones].all(axis=1)]
        cv2.polylines(view, list(pixels[bones]), False, colour, 2, cv2.LINE_AA)
        for point in pixels[seen].tolist():
            cv2.circle(view, point, 3, colour, cv2.FILLED, cv2.LINE_AA)
        for side, (letter, mark) in enumerate([("L", LEFT), ("R", RIGHT)]):
            own = pixels[[joint for pair in skeleton.pairs if seen[joint := skeleton.index(pair[side])]]]
            for point in own.tolist():
                cv2.circle(view, point, 4, mark, cv2.FILLED, cv2.LINE_AA)
            if len(own):
                away = own[:, 0] - pixels[seen, 0].mean()
                x, y = own[outermost := np.abs(away).argmax()].tolist()
                _write(view, letter, x + (8 if away[outermost] > 0 else -20), y + 5, mark)


def _sketch(poses: Array, skeleton: Skeleton, up: str | None, size: Array) -> Array:
    """With no camera known, return (bodies, joints, 2) pixels that show `poses` upright and from the front."""
    low, high = np.nanmin(poses, axis=(0, 1)), np.nanmax(poses, axis=(0, 1))
    x, y, z = np.moveaxis(rotate(poses, up or "xyz"[(high - low).argmax()], "y"), -1, 0)
    level = x + 1j * z
    lefts, rights = ([skeleton.index(pair[side]) for pair in skeleton.pairs] for side in (0, 1))
    leftwards = np.nansum(level[0, lefts] - level[0, rights])
    spans = [np.nanmax(axis) - np.nanmin(axis) for axis in (x, y, z)]
    if not leftwards or spans[1] < 0.5 * max(spans):  # someone who lies down is seen from the side
        leftwards = 1 if spans[0] >= spans[2] else 1j
    flat = np.stack([(level * np.conj(leftwards) / abs(leftwards)).real, -y], axis=-1)
    low, high = np.nanmin(flat, axis=(0, 1)), np.nanmax(flat, axis=(0, 1))
    return (flat - (low + high) / 2) * (0.85 * size / np.maximum(high - low, 1)).min() + size / 2


def _with_legend(picture: Array) -> Array:
    strip = np.full((LINE_PX + 10, picture.shape[1], 3), BACKGROUND, np.uint8)
    left = 4
    for name, colour in LEGEND.items():
        _write(strip, name, left, LINE_PX, colour)
        left += 11 * len(name) + 30
    return np.vstack([picture, strip])


def _write(picture: Array, words: str, x: int, y: int, colour: tuple[int, int, int] = TEXT) -> None:
    cv2.putText(
        picture, words.encode(errors="replace").decode(), (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA
    )
