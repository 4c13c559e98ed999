"""This module reads a file as poses in mm, at the preparation's frame rate and up axis. `predict` uses it too."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posecast.core.arrays import Array, Arrays
from posecast.motion.axes import rotate
from posecast.motion.known import add_root, tracked_joints
from posecast.motion.missing import missing_joints
from posecast.motion.timing import plan_frames, sample_rate
from posecast.pipeline.readers import read_recording
from posecast.pipeline.readers.recording import Recording, check_size
from posecast.pipeline.sources.raw import RawFile

from .clips_toml import Description
from .clock import RATES, Clock, read_clock
from .joints import Body, find_people, point_names, root_among_tracked
from .space import find_unit, own_up, some_poses

MAX_EMPTY_FRAMES = 10_000  # if empty frames outnumber posed ones by more than this, each gap shrinks to one frame


class Track(NamedTuple):
    """One body's samples."""

    body: int
    times: Array
    positions: Array  # (samples, tracked joints, 3) in mm, NaN where missing
    pixels: Array | None


@dataclass(frozen=True)
class Take:
    """A recording in millimetres, still at its own rate and in its own axes."""

    tracks: list[Track]
    clock: Clock
    mm_per_unit: float
    usual_up: str | None
    sample: Array  # some poses of the body that is seen most, with a computed root


@np.errstate(all="ignore")  # a file may hold NaN or infinity, and those values become missing joints
def measure(file: RawFile, recording: Recording, description: Description, body: Body) -> Take:
    """Pick the skeleton's joints out of a recording, and settle its time, its units and which joints are lost."""
    skeleton, root = body.skeleton, root_among_tracked(body.skeleton)
    people = find_people(file, point_names(file, recording, description), tracked_joints(skeleton))
    clock = read_clock(file, recording, description)
    confidence = recording.confidence
    if confidence is not None and not (confidence > 0).any():  # a column that was never filled in
        confidence = None

    tracks: list[Track] = []
    for points in people:
        for body_id, rows in clock.rows.items():
            positions = recording.positions[rows].take(points, axis=1)
            lost = ~np.isfinite(positions.sum(axis=2)) if recording.computed else missing_joints(positions, root)
            if confidence is not None:
                lost |= confidence[rows][:, points] < description.min_confidence
            positions[lost] = np.nan
            pixels = None if recording.pixels is None else recording.pixels[rows][:, points]
            tracks.append(Track(body_id if len(people) == 1 else len(tracks), clock.times[rows], positions, pixels))
    seen_most = max(tracks, key=lambda track: np.isfinite(track.positions[..., 0]).sum())
    sample = add_root(some_poses(seen_most.positions), skeleton)
    unit = find_unit(file, recording, description, sample, skeleton)
    for track in tracks:
        np.multiply(track.positions, unit, out=track.positions)
        if not recording.computed:  # whether a root at zero is lost depends on lengths in mm
            track.positions[missing_joints(track.positions, root)] = np.nan
    return Take(tracks, clock, unit, recording.usual_up, sample * unit)


@np.errstate(all="ignore")
def read_poses(file: RawFile, description: Description, body: Body, fps: float) -> tuple[int, Arrays]:
    """Return a file's frame count and its arrays for the `parse` stage, which docs/shards.md lists."""
    take = measure(file, read_recording(file, description.layout), description, body)
    up = description.up_axis
    own, certain = own_up(take.sample, body, up, take.usual_up, trusted=bool(description.up))
    if not certain:
        raise file.damaged(
            f"its body lies along {own}, and the other recordings stand along {up}: if this person is lying down, "
            f'state up = "{up}" in clips.toml; if the file has other axes, prepare it under another --name'
        )

    clock, parts = take.clock, []
    usual = _rate_of(take.tracks[0], fps)  # below the clock's in a file that holds every other frame
    if usual < RATES[0]:
        raise file.damaged(f"its frame numbers are {clock.rate / usual:.0f} apart: check recorded_fps in clips.toml")
    samples = sum(len(track.times) for track in take.tracks)
    check_size(file, int(samples * fps / usual), len(body.skeleton.joints))
    for track in take.tracks:
        if _rate_of(track, usual) < 0.6 * usual:
            continue  # a body that is seen only now and then has nothing but gaps
        plan = plan_frames(track.times, fps, clock.start)
        part = {
            "frame": plan.frames,
            "body": np.full(len(plan.frames), track.body, np.uint64),
            "positions": add_root(rotate(plan.apply(track.positions), own, up), body.skeleton),
            "looks_ahead": plan.looks_ahead,
            "time": plan.times,
        }
        if track.pixels is not None:
            part["pixels"] = add_root(plan.apply(_in_pixels(track.pixels, description.frame_size)), body.skeleton)
        parts.append(part)
    order = np.argsort(np.concatenate([part["frame"] for part in parts]), kind="stable")
    arrays = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    if not len(order):
        raise file.damaged(f"has no frames left after resampling to {fps:g} frames a second")
    arrays["frame"], arrays["time"] = _number_frames(arrays["frame"], arrays["time"], clock.start, fps)
    check_size(file, len(arrays["time"]), len(body.skeleton.joints))
    if not arrays["looks_ahead"].any():
        del arrays["looks_ahead"]
    first, last = min(track.times[0] for track in take.tracks), max(track.times[-1] for track in take.tracks)
    facts = {"clock": [clock.rate, first, last, clock.timing], "mm_per_unit": [take.mm_per_unit]}
    return len(arrays["time"]), arrays | {name: np.array(values, "<f8") for name, values in facts.items()}


def _rate_of(track: Track, default: float) -> float:
    return sample_rate(track.times) if len(track.times) > 1 else default


def _in_pixels(points: Array, frame_size: tuple[int, int] | None) -> Array:
    """Set lost 2D joints to NaN, and scale normalised coordinates (0 to 1) to pixels if `frame_size` is known."""
    lost = (points == 0).all(axis=-1) | (points == -1).all(axis=-1) | ~np.isfinite(points).all(axis=-1)
    is_normalised = not lost.all() and np.quantile(np.abs(points[~lost]), 0.75) <= 1.5
    return np.where(lost[..., None], np.nan, points * (frame_size if is_normalised and frame_size else 1))


def _number_frames(frames: Array, times: Array, start: float, fps: float) -> tuple[Array, Array]:
    """Return each row's frame number and each frame's time. In a mostly empty clip, each gap shrinks to one frame."""
    posed, first, row = np.unique(frames, return_index=True, return_inverse=True)
    times = np.maximum.accumulate(times[first])
    if posed[-1] > 2 * len(posed) + MAX_EMPTY_FRAMES:
        posed = np.cumsum(np.minimum(np.diff(posed, prepend=posed[0]), 2))
    every = np.interp(np.arange(posed[-1] + 1), posed, times)
    every[: posed[0]] = start + np.arange(posed[0]) / fps
    return posed[row], every
