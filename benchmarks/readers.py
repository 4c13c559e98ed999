"""Each reader beside the libraries for its format, from a file to an array of positions, on one thread.

Run as a script, it prints CPU times, also at ten times the size. docs/formats.md has its table.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from measure import Case
from tabulate import tabulate

from posecast.pipeline.readers import read_recording
from posecast.pipeline.sources.raw import RawFile

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import formats

FRAMES, JOINTS, REPEATS = 3600, 30, 5  # half a minute at 120 fps
NAMES = [f"marker_{first}{second}" for first in "abcde" for second in "abcdef"]


def ours(path: Path) -> object:
    return read_recording(RawFile.loose(path)).positions


def pybvh(path: Path) -> object:
    import pybvh

    return pybvh.read_bvh_file(path).node_positions()


def pymotion(path: Path) -> object:
    from pymotion.io.bvh import BVH
    from pymotion.ops.skeleton import fk

    (motion := BVH()).load(str(path))
    rotations, positions, parents, offsets, *_ = motion.get_data()
    return fk(rotations, positions[:, 0], offsets, parents)[0]


def ezc3d(path: Path) -> object:
    import ezc3d

    points = ezc3d.c3d(str(path))["data"]["points"]
    assert points.shape[-1] >= FRAMES
    return points


def arrow(path: Path, skip: int, delimiter: str = ",", first: int = 0) -> object:
    """Arrow is told where the rows begin, and that the columns from `first` on are the numbers."""
    from pyarrow import csv

    options = csv.ReadOptions(use_threads=False, skip_rows=skip, autogenerate_column_names=True)
    table = csv.read_csv(path, options, csv.ParseOptions(delimiter=delimiter))
    return np.stack([column.to_numpy() for column in table.columns[first:]])


def polars(path: Path, skip: int, delimiter: str = ",", first: int = 0) -> object:
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars

    return polars.read_csv(path, has_header=False, skip_lines=skip, separator=delimiter)[:, first:].to_numpy()


def tables(**layout: object) -> dict[str, Callable[[Path], object]]:
    return {"Arrow": partial(arrow, **layout), "Polars": partial(polars, **layout)}


def bvh(poses: np.ndarray) -> bytes:
    tree = [("root", 0, (0, 0, 0), "xyzZXY")]
    for limb in np.array_split(NAMES[1:], 5):
        tree += [(name, depth, (1, 9, 2), "ZXY") for depth, name in enumerate(limb, 1)]
        tree += [("", len(limb) + 1, (0, 5, 0), "")]
    return formats.bvh(tree, np.c_[poses[:, 0], formats.flat(poses) / 10], "0.008333")


def motive(poses: np.ndarray) -> bytes:
    return formats.motive_csv({("Marker", name): poses[:, n] / 1000 for n, name in enumerate(NAMES)}, 120)


# Each format's suffix, its writer, and the libraries that read it.
FORMATS = {
    "BVH": (".bvh", bvh, {"pybvh": pybvh, "PyMotion": pymotion}),
    "C3D": (".c3d", partial(formats.c3d, joints=NAMES), {"ezc3d": ezc3d}),
    "TRC": (".trc", partial(formats.trc, joints=NAMES), tables(skip=6, delimiter="\t", first=2)),
    "Plain CSV": (".csv", partial(formats.plain_csv, joints=NAMES), tables(skip=1)),
    "Long CSV": (".csv", partial(formats.long_csv, joints=NAMES), tables(skip=1, first=2)),
    "Vicon CSV": (".csv", partial(formats.vicon_csv, joints=NAMES), tables(skip=5, first=2)),
    "Motive CSV": (".csv", motive, tables(skip=7, first=2)),
    "Qualisys TSV": (".tsv", partial(formats.qualisys_tsv, joints=NAMES), tables(skip=4, delimiter="\t")),
    ".npy": (".npy", formats.npy, {"NumPy": np.load}),
}


def write(folder: Path, name: str, frames: int) -> Path:
    suffix, writer, _ = FORMATS[name]
    path = folder / f"{name} {frames}{suffix}"
    if not path.exists():
        path.write_bytes(writer(np.random.default_rng(0).uniform(-2000, 2000, (frames, JOINTS, 3)).round(4)))
    return path


def side(read: Callable[[Path], object], folder: Path, name: str) -> tuple[float, Callable[[], object]]:
    return FRAMES, partial(read, write(folder, name, FRAMES))


def cases(inputs) -> Iterator[Case]:
    for name, library in {"BVH": "pybvh", "C3D": "ezc3d", "Plain CSV": "Arrow"}.items():
        sides = (partial(side, read, inputs.work, name) for read in (ours, FORMATS[name][2][library]))
        yield Case(f"Read {name}, beside {library}", "frames", *sides)


def cpu_ms(readers: dict[str, Callable[[Path], object]], path: Path) -> dict[str, float]:
    """Return each reader's least CPU time. They take turns, so that a busy machine slows all alike."""
    least = dict.fromkeys(readers, float("inf"))
    for _ in range(REPEATS):
        for name, read in readers.items():
            began = time.process_time()
            read(path)
            least[name] = min(least[name], 1000 * (time.process_time() - began))
    return least


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or FORMATS:
            libraries = FORMATS[name][2]
            usual = cpu_ms({"": ours, **libraries}, write(Path(folder), name, FRAMES))
            best = min(libraries, key=usual.__getitem__)
            large = cpu_ms({"": ours, best: libraries[best]}, write(Path(folder), name, 10 * FRAMES))
            rows.append(
                [name, best, *(cell for ms in (usual, large) for cell in (ms[""], ms[best], ms[""] / ms[best]))]
            )
    header = ["Format", "Fastest library", "posecast, ms", "Library, ms", "Ratio"]
    header += ["posecast at 10x, ms", "Library at 10x, ms", "Ratio at 10x"]
    print(tabulate(rows, header, "github", floatfmt=["", "", ".2f", ".2f", ".2f", ".1f", ".1f", ".2f"]))


if __name__ == "__main__":
    main()
