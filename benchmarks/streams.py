"""What a real tracker's faults cost a stream, and the time of one push.

    python benchmarks/streams.py shards ntu [--split val] [--run pretrained] [--clips 100]

Each unbroken stretch of poses is pushed once as it is and once with each fault. An error is the mean distance over all
joints and future frames, and is compared with the clean one at the same pushes. The share that is answered counts the
pushes from the first at which the history can be full.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np

from posecast.cache import Windows
from posecast.forecast import Forecaster
from posecast.motion.known import tracked_joints

Pushes = tuple[np.ndarray, np.ndarray, np.ndarray]  # frame numbers, their time stamps in frames, and their poses
Fault = Callable[[np.ndarray, np.random.Generator], Pushes]


def every(step: int, jitter_frames: float = 0, lost: float = 0) -> Fault:
    def fault(poses: np.ndarray, random: np.random.Generator) -> Pushes:
        frames = np.arange(0, len(poses), step)
        pushed = np.where(random.random((len(frames), poses.shape[1], 1)) < lost, np.nan, poses[frames])
        return frames, frames + random.uniform(-jitter_frames, jitter_frames, len(frames)), pushed

    return fault


def uneven(poses: np.ndarray, random: np.random.Generator) -> Pushes:
    frames = np.cumsum(random.integers(1, 4, len(poses))) - 1
    frames = frames[frames < len(poses)]
    return frames, frames, poses[frames]


def late(poses: np.ndarray, random: np.random.Generator) -> Pushes:
    """Keep every second pose, each taken up to 5 ms off its frame at 30 fps, by a parabola through its neighbours."""
    frames = np.arange(2, len(poses) - 1, 2)
    off = random.uniform(-0.15, 0.15, (len(frames), 1, 1))
    before, now, after = poses[frames - 1], poses[frames], poses[frames + 1]
    return frames, frames + off[:, 0, 0], now + off * (after - before) / 2 + off**2 * (after - 2 * now + before) / 2


FAULTS = {
    "clean": every(1),
    "half the rate": every(2),
    "half the rate, stamps off by up to 5 ms": every(2, 0.15),
    "half the rate, samples off by up to 5 ms": late,
    "steps of 1 to 3 frames": uneven,
    "2% of all joints lost": every(1, lost=0.02),
}


def stretches(windows: Windows) -> Iterator[np.ndarray]:
    """Yield the tracked poses of each run of consecutive windows."""
    rows, joints = windows.index["row"], len(tracked_joints(windows.skeleton))
    for run in np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1):
        yield np.array(windows.positions.span(int(run[0]), len(run) + windows.window.length - 1)[:, :joints])


def errors(model: Forecaster, poses: np.ndarray, pushes: Pushes) -> Iterator[tuple[int, float, float]]:
    """Yield, for each push that is due a forecast, its frame, its error and its radius's coverage, or NaN for both."""
    stream = model.stream()
    for frame, stamp, pose in zip(*pushes, strict=True):
        future = stream.push(pose, time=stamp / model.fps)
        if frame - pushes[0][0] >= model.observed and frame + model.future < len(poses):
            if future is None:
                yield frame, np.nan, np.nan
            else:
                distances = np.linalg.norm(future - poses[frame + 1 :][: model.future], axis=-1)
                yield frame, distances.mean(), (distances <= stream.latest.radius()).mean()


def push_ms(model: Forecaster, poses: np.ndarray) -> float:
    stream, spent = model.stream(), []
    for frame, pose in enumerate(poses):
        start = time.process_time()
        if stream.push(pose, time=frame / model.fps) is not None:
            stream.latest.radius()
            spent.append(time.process_time() - start)
    return 1000 * float(np.median(spent))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache")
    parser.add_argument("dataset")
    parser.add_argument("--split", default="val")
    parser.add_argument("--run", default="pretrained")
    parser.add_argument("--clips", type=int, help="use at most this many stretches, evenly spread")
    given = parser.parse_args()
    windows = Windows(given.cache, given.dataset, given.split)
    model = Forecaster.load(given.run, joints=windows.skeleton, fps=windows.fps, up=windows.up, threads=1)
    clips = list(stretches(windows))
    clips = clips[:: -(-len(clips) // (given.clips or len(clips)))]

    print("| Input | Pushes | Answered | Error (mm) | Against clean | 90% radius covers |\n|---|---|---|---|---|---|")
    clean: dict[tuple[int, int], float] = {}
    for name, fault in FAULTS.items():
        random = np.random.default_rng(0)
        rows = {(n, f): row for n, poses in enumerate(clips) for f, *row in errors(model, poses, fault(poses, random))}
        clean = clean or {push: error for push, (error, _) in rows.items()}
        error, covered, reference = np.array([(*row, clean[push]) for push, row in rows.items()]).T
        both = ~np.isnan(error + reference)
        print(
            f"| {name} | {len(rows):,} | {1 - np.isnan(error).mean():.1%} | {error[both].mean():.1f} | "
            f"{error[both].mean() / reference[both].mean() - 1:+.1%} | {covered[both].mean():.1%} |"
        )
    print(f"\nOne push with its radius: {push_ms(model, max(clips, key=len)):.2f} ms of processor time (median)")


if __name__ == "__main__":
    main()
