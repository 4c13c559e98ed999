"""Forecasts from one skeleton file, which goes through the same stages as a download."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from posecast.cache.drop_reasons import DROP_REASONS, span_reasons, last_observed_frames
from posecast.cache.window_settings import WindowSettings
from posecast.core.arrays import Array, Arrays
from posecast.core.devices import Machine
from posecast.core.errors import PosecastError, SettingsError
from posecast.pipeline.datasets import Dataset, load_dataset
from posecast.pipeline.datasets.clips import READERS
from posecast.pipeline.datasets.dataset import VIDEO_SUFFIX
from posecast.pipeline.datasets.description import find_description
from posecast.pipeline.preparation import IMAGE_STAGES, STAGES
from posecast.pipeline.sources.raw import RawFile
from posecast.pipeline.stages.crop import CropSettings, place_crops
from posecast.pipeline.stages.stage import Clip
from posecast.pipeline.vision.network import load_detector, once
from posecast.train.run import IMAGE, POSE, Run
from posecast.train.runtime.precision import accelerate
from posecast.train.scoring.scores import BATCH

from .poses import Body
from .standalone import Standalone


@dataclass(frozen=True)
class Forecasts:
    dataset: Dataset
    video: RawFile | None
    positions: Array  # (frames, joints, 3) of the selected person, NaN where missing
    frames: Array  # the last observed frame of each forecast
    futures: Array  # (forecasts, future, joints, 3), in the file's coordinates and mm
    radii: Array | None  # (forecasts, future, joints), if the run has a radius


def forecast_file(run: Run, path: Path, video: Path | None, frame: int | None, machine: Machine) -> Forecasts:
    """From every frame that ends an observation which the run's filter keeps, or from `frame` alone."""
    dataset = replace(_dataset_for(run, path), label=lambda clip, frames: {"action": np.zeros(frames)})
    run.require_same_body(dataset.kept, dataset.fps)
    video = video or _video_beside(path)
    files = {role: RawFile.loose(file) for role, file in {"skeleton": path, "video": video}.items() if file}
    made: dict[str, Arrays] = {}
    clip = Clip(path.stem, files, made, {})
    for name in (name for name in dataset.stages if name not in IMAGE_STAGES):
        made[name] = STAGES[name].build(dataset, run.preparation | {"labelled_only": False}, machine).work(clip)

    module, positions = Standalone(run), made["joints"]["positions"]
    if len(whole := positions[~np.isnan(positions).any(axis=(1, 2))]):
        sizes = run.skeleton.bone_lengths(whole).sum(axis=-1)
        Body(run).require_millimetres(whole[[np.argsort(sizes)[len(sizes) // 2]]])
    frames = _usable_frames(made, run.observed, frame, path)
    seen, features = frames[:0], np.empty((0, run.image_size))
    if run.needs_images or (run.uses_images and video):
        seen, features = _encode(run, dataset, clip, frames, machine)
    frames = seen if run.needs_images else frames
    accelerate(module.model, torch.device("cpu"), len(frames), "float32")
    futures = np.empty((len(frames), run.future, *positions.shape[1:]), np.float32)
    radius, radii = run.radii(), np.empty(futures.shape[:-1], np.float32)
    for kind, rows in {IMAGE: np.isin(frames, seen), POSE: ~np.isin(frames, seen)}.items():
        for first in range(0, rows.sum(), BATCH["cpu"]):
            chunk = slice(first, first + BATCH["cpu"])
            own = np.flatnonzero(rows)[chunk]
            observed = torch.from_numpy(positions[frames[own, None] + np.arange(1 - run.observed, 1)])
            forecast = module(observed, torch.from_numpy(features[chunk]).float() if kind == IMAGE else None)
            futures[own] = forecast
            if radius:
                radii[own] = radius[kind](observed, forecast)
    return Forecasts(dataset, files.get("video"), positions, frames, futures, radii if radius else None)


def _dataset_for(run: Run, path: Path) -> Dataset:
    suffix = path.suffix.lower()
    if suffix in READERS:
        beside = path.absolute().with_name("clips.toml")
        return load_dataset("clips", find_description([str(beside)], run.description))
    if suffix not in (".skeleton", ".txt"):
        raise SettingsError(f"{path} must be a .skeleton file, a .txt of PKU-MMD or Human3.6M, a .csv or an .npz")
    return load_dataset("ntu" if suffix == ".skeleton" else "h36m" if run.dataset == "h36m" else "pku", {})


def _video_beside(path: Path) -> Path | None:
    name = re.compile(rf"{re.escape(path.stem)}(_rgb|_color)?{VIDEO_SUFFIX}", re.IGNORECASE)
    found = [other for other in path.parent.iterdir() if name.fullmatch(other.name)]
    if len(found) > 1:
        raise SettingsError(f"{found[0]} and {found[1]} both look like its video: name one with --video")
    return found[0] if found else None


def _usable_frames(made: dict[str, Arrays], observed: int, frame: int | None, path: Path) -> Array:
    window = WindowSettings(observed=observed, future=1)
    verdicts = span_reasons(made.get("filter", made["parse"]), observed, observed)  # no future is needed
    frames = last_observed_frames(verdicts, window)
    if frame is not None and frame not in frames:
        known = 0 <= frame - observed + 1 < len(verdicts)
        why = (
            DROP_REASONS[verdicts[frame - observed + 1]]
            if known
            else f"not from {observed - 1} to {len(verdicts) + observed - 2}"
        )
        raise SettingsError(f"no forecast starts at --frame {frame} of {path}: {why}")
    if not len(frames):
        reasons = ", ".join(DROP_REASONS[verdict] for verdict in np.unique(verdicts)) or "too few frames"
        raise PosecastError(f"{path} has no {observed} usable frames in a row: {reasons}")
    return frames if frame is None else np.array([frame])


def _encode(run: Run, dataset: Dataset, clip: Clip, frames: Array, machine: Machine) -> tuple[Array, Array]:
    """Those of `frames` that have a crop, and their vectors."""
    from posecast.pipeline.vision.images import encode_boxes
    from posecast.pipeline.vision.video import open_video

    from .camera import run_encoder

    if "video" not in clip.files:
        raise SettingsError(f"{run.folder} uses images: give the recording's video with --video")
    crop = CropSettings.pick(run.preparation)
    if crop.crop_source == "projection" and not dataset.project:
        crop = replace(crop, crop_source="auto")
    detector = (
        once(lambda: load_detector(run.preparation, machine)) if crop.crop_source in ("detector", "auto") else None
    )
    placed = place_crops(clip, frames.astype("<i4"), dataset, crop, detector)
    if not len(placed["frame"]) and not run.needs_images:
        return frames[:0], np.empty((0, run.image_size))
    if not len(placed["frame"]):
        raise PosecastError(f"{clip.files['skeleton']} does not tell where in its video the person is")
    with open_video(clip.files["video"], int(placed["length"][0]), dataset) as video:
        return placed["frame"], encode_boxes(run_encoder(run, machine, False), video, placed["frame"], placed["box"])
