"""Forecasts from one recording, which goes through the same pipeline stages as a dataset's clips."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from posecast.cache.drop_reasons import DROP_REASONS, KEPT, span_reasons
from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.core.errors import PosecastError, SettingsError
from posecast.motion.axes import handedness, rotation
from posecast.motion.known import add_root, tracked_joints
from posecast.motion.skeleton import Skeleton
from posecast.motion.units import Units
from posecast.pipeline.datasets import DATASETS, Dataset, clips, load_dataset
from posecast.pipeline.datasets.dataset import VIDEO_SUFFIX
from posecast.pipeline.readers import READERS
from posecast.pipeline.sources.raw import DamagedInputError, RawFile
from posecast.pipeline.stages.select import selected
from posecast.pipeline.stages.stage import Clip
from posecast.pipeline.stages.table import STAGES
from posecast.train.run import Run

from .camera import run_encoder
from .forecaster import Forecaster, is_pretrained
from .predictor import Forecast

log = logging.getLogger(__name__)

BATCH = 256  # windows that are gathered at a time


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    """A recording and its forecasts, in mm, in the file's own axes, at the rate `dataset.fps`."""

    dataset: Dataset
    parsed: Arrays  # the arrays of the `parse` stage
    video: RawFile | None
    skeleton: Skeleton  # the poses below have its tracked joints
    up: str | None
    observed: int
    positions: Array  # (frames, joints, 3) of the selected person, NaN where missing
    frames: Array  # the last observed frame of each forecast
    futures: Array  # (forecasts, future, joints, 3)
    radii: Array | None  # (forecasts, future, joints), if the model has a radius


def forecast_file(
    run: str | Path,
    path: Path,
    *,
    video: Path | None = None,
    frame: int | None = None,
    units: Units | None = None,
    up: str | None = None,
    recorded_fps: float | None = None,
    jobs: int | None = None,
    device: str = "auto",
) -> Forecasts:
    """Forecast from every frame of the recording at `path` that ends a usable observation, or from `frame` alone.

    `run` is a run's folder or "pretrained". `units`, `up` and `recorded_fps` override the file's clips.toml.
    """
    trained, machine = None if is_pretrained(run) else Run.open(run), Machine(jobs=jobs, device=device)
    video = video or _video_beside(path)
    files = {role: RawFile.loose(file) for role, file in {"skeleton": path, "video": video}.items() if file}
    if path.suffix.lower() in READERS:
        like, fps = (trained.description, trained.fps) if trained else (None, None)
        candidates = [clips.dataset_for_file(path, like=like, fps=fps, units=units, up=up, recorded_fps=recorded_fps)]
    else:
        candidates = _datasets_with_suffix(path, trained)
        if units is not None or recorded_fps is not None:
            raise SettingsError(f"the format of {path} fixes its units and rate: leave out --units and --recorded-fps")
    dataset, clip = _run_stages(candidates, path, files, trained, machine)

    skeleton = dataset.recorded
    if trained and set(tracked_joints(trained.skeleton)) == set(tracked_joints(dataset.kept)):
        skeleton = dataset.kept
    positions = selected(clip.earlier["parse"]["positions"], clip.earlier)
    up = up or dataset.up
    model = Forecaster.load(run, joints=skeleton, fps=dataset.fps, up=up, threads=machine.jobs)
    positions = positions[:, [dataset.recorded.index(joint) for joint in model.joints]]
    flip = np.ones(3, np.float32)
    if trained:
        frames = _usable_frames(clip.earlier, model.observed, frame, path)
        end = _usable_frames(clip.earlier, model.observed, None, path)[0] + 1
        flip = _mirroring(trained, up, add_root(positions[end - model.observed : end], skeleton), skeleton)
        vectors = _image_vectors(trained, dataset, clip, frames, machine)
        made = _from_windows(model, _off_zero(positions) * flip, frames, vectors)
    else:
        made = _from_stream(model, _off_zero(positions), clip.earlier, frame, path)
    batches, futures, radii = zip(
        *((at, f.future, f.radius() if model.has_radius else None) for at, f in made), strict=True
    )
    order = np.argsort(np.concatenate(batches))
    return Forecasts(
        dataset=dataset,
        parsed=clip.earlier["parse"],
        video=files.get("video"),
        skeleton=skeleton,
        up=up,
        observed=model.observed,
        positions=positions,
        frames=np.concatenate(batches)[order],
        futures=np.concatenate(futures)[order] * flip,
        radii=np.concatenate(radii)[order] if model.has_radius else None,
    )


def _datasets_with_suffix(path: Path, run: Run | None) -> list[Dataset]:
    """Return the published datasets whose files have the suffix of `path`, with the run's own dataset first."""
    names = sorted(
        (name for name, kind in DATASETS.items() if not kind.describe), key=lambda name: not run or name != run.dataset
    )
    datasets = [load_dataset(name, {}) for name in names]
    if found := [dataset for dataset in datasets if path.suffix.lower() in dataset.suffixes]:
        return found
    suffixes = sorted({*READERS, *(suffix for dataset in datasets for suffix in dataset.suffixes)})
    raise SettingsError(f"{path} is not a format that posecast reads: its name must end in {', '.join(suffixes)}")


def _run_stages(
    candidates: list[Dataset], path: Path, files: dict[str, RawFile], run: Run | None, machine: Machine
) -> tuple[Dataset, Clip]:
    """Return the first of the datasets that can read the file, and the clip with its skeleton stages' arrays."""
    errors = []
    for candidate in candidates:
        dataset = replace(candidate, label=lambda clip, frames: {"action": np.zeros(frames)})
        settings = {**dataset.defaults, **(run.preparation if run else {}), "labelled_only": False}
        made: dict[str, Arrays] = {}
        clip = Clip(path.stem, files, made, {})
        try:
            for name in (
                name for name in ("parse", "select", "filter", "joints") if name not in dataset.skipped_stages
            ):
                made[name] = STAGES[name].build(dataset, settings, machine).work(clip)
            return dataset, clip
        except DamagedInputError as error:
            errors.append(error)
    raise errors[0]


def _video_beside(path: Path) -> Path | None:
    name = re.compile(rf"{re.escape(path.stem)}(_rgb|_color)?{VIDEO_SUFFIX}", re.IGNORECASE)
    found = [other for other in path.parent.iterdir() if name.fullmatch(other.name)]
    if len(found) > 1:
        raise SettingsError(f"{found[0]} and {found[1]} both look like the recording's video: name one with --video")
    return found[0] if found else None


def _off_zero(positions: Array) -> Array:
    """Nudge zeros to 1e-6, so that a joint at the origin is not taken for lost. Missing joints are already NaN."""
    return np.where(positions == 0, np.float32(1e-6), positions)


def _usable_frames(made: Mapping[str, Arrays], observed: int, frame: int | None, path: Path) -> Array:
    """Return the frames that end an observation which the run's filter keeps."""
    reasons = span_reasons(made.get("filter", made["parse"]), observed, observed)  # no future is needed
    frames = np.flatnonzero(reasons == KEPT) + observed - 1
    if frame is not None and frame not in frames and len(reasons):
        first, last = observed - 1, len(reasons) + observed - 2
        why = DROP_REASONS[reasons[frame - first]] if first <= frame <= last else f"not from {first} to {last}"
        raise SettingsError(f"no forecast starts at --frame {frame} of {path}: {why}")
    if not len(frames):
        why = ", ".join(DROP_REASONS[reason] for reason in np.unique(reasons)) or "too few frames"
        raise PosecastError(f"{path} has no {observed} usable frames in a row: {why}")
    return frames if frame is None else np.array([frame])


def _mirroring(run: Run, up: str | None, observed: Array, skeleton: Skeleton) -> Array:
    """Return the factors (3,) that reverse a file's depth if its body is the mirror image of the run's, or else ones.

    Swapping two axes to change the up axis mirrors a file, and no format says so. `observed` is the first window.
    """
    if not (up and run.up) or up == run.up or run.needs_images or run.handedness * handedness(observed, skeleton) >= 0:
        return np.ones(3, np.float32)
    log.info("mirroring the poses for %s: the body shows that the file's axes have the other handedness", run)
    depth = rotation(run.up, up)[:, 1 if "z" in run.up else 2]
    return np.asarray(1 - 2 * np.abs(depth), np.float32)


def _image_vectors(run: Run, dataset: Dataset, clip: Clip, frames: Array, machine: Machine) -> dict[int, Array]:
    """Return the image vector of each of `frames` that has a crop, if the run uses images."""
    if not (run.needs_images or (run.uses_images and "video" in clip.files)):
        return {}
    if "video" not in clip.files:
        raise SettingsError(f"{run.folder} uses images: give the recording's video with --video")
    from posecast.pipeline.stages.crop import CropPolicy
    from posecast.pipeline.stages.features import encode_crops

    crops = CropPolicy(dataset, run.preparation, machine).place_clip(clip, frames.astype("<i4"))
    vectors = {}
    if len(crops["frame"]):
        encoded = encode_crops(lambda: run_encoder(run, machine, live=False), dataset, clip.files["video"], crops)
        vectors = dict(zip(encoded["frame"].tolist(), encoded["features"], strict=True))
    if run.needs_images and not vectors:
        raise PosecastError(f"{clip.files['skeleton']} does not locate the person in the video, so no crop can be made")
    return vectors


def _from_windows(
    model: Forecaster, positions: Array, frames: Array, vectors: dict[int, Array]
) -> Iterator[tuple[Array, Forecast]]:
    """Yield batches of `frames` with their forecasts: first those that have an image, then the others."""
    has_image = np.isin(frames, list(vectors))
    for chosen in (frames[has_image], frames[:0] if model.needs_images else frames[~has_image]):
        for batch in (chosen[first : first + BATCH] for first in range(0, len(chosen), BATCH)):
            images = [vectors[frame] for frame in batch] if batch[0] in vectors else None
            yield batch, model.forecast(positions[batch[:, None] + np.arange(1 - model.observed, 1)], images)


def _from_stream(
    model: Forecaster, positions: Array, made: Mapping[str, Arrays], frame: int | None, path: Path
) -> Iterator[tuple[Array, Forecast]]:
    """Yield each frame's forecast from a `Stream`. The filter stage is not applied, as streams handle lost joints."""
    if frame is not None and not 0 <= frame < len(positions):
        raise SettingsError(f"no forecast starts at --frame {frame} of {path}: it has {len(positions)} frames")
    stream, found = model.stream(), False
    interpolated = np.zeros(len(positions), bool)
    if "looks_ahead" in made["parse"]:
        interpolated = selected(made["parse"]["looks_ahead"].astype(np.float32), made) == 1
    for at in np.flatnonzero(~interpolated[: None if frame is None else frame + 1]).tolist():
        stream.push(positions[at], time=at / model.fps)
        if stream.latest and frame in (None, at):
            found = True
            yield np.array([at]), Forecast.stack([stream.latest])
    if not found:
        why = "the frame lies between two samples" if frame is not None and interpolated[frame] else stream.reason
        raise PosecastError(f"{path} gives no forecast{'' if frame is None else f' at --frame {frame}'}: {why}")
