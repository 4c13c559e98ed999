"""Each command and each public Python call, once, on seven clips and on ten times the NTU sample.

The clips are synthetic, of random lengths, and used by no other benchmark.
"""

import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import click
import numpy as np
from inputs import clip_names, write_many_clips
from measure import POSECAST, command, quiet
from tabulate import tabulate

from posecast.cache import Windows
from posecast.cache.manifest import SPLITS
from posecast.forecast import Forecaster
from posecast.pipeline.datasets import ntu
from posecast.pipeline.synthetic.files import skeleton_text
from posecast.pipeline.synthetic.people import lower_oneself, random_stance
from posecast.pipeline.synthetic.scenes import draw_frames
from posecast.pipeline.vision.writing import video_bytes

TINY = [
    f"S001C001P00{performer}R001A00{take}"
    for performer, takes in {1: 1, 6: 5, 3: 1}.items()
    for take in range(1, takes + 1)
]
# Clips, how many of them have a video, frames in each of a user's files, and windows in a batch of forecasts.
SIZES = {"7 clips": (TINY, 2, 50, 4), "6,600 clips": (clip_names(6600), 60, 900, 4096)}
FILMED_FRAMES = 50
COMMANDS = """
check ntu --raw raw
parse ntu --raw raw
select ntu
filter ntu
joints ntu
crop ntu
features ntu
prepare ntu
prepare ntu --raw raw --name again --no-images
check clips --raw takes
prepare clips --raw takes
fetch ntu
status ntu
status ntu --verify
explain ntu S001C001P001R001A001
preview ntu S001C001P001R001A001
preview ntu
submit train ntu --out queued --dry-run
train ntu --out run --steps 20
evaluate ntu --model constant-velocity
train ntu --out tuned --steps 20 --init pretrained
evaluate ntu --run run
evaluate ntu --run pretrained
sweep grid.toml
report run
export onnx run
predict run one.skeleton
predict pretrained takes/s0_sit.csv
export npz ntu --split test
export pyskl ntu
clean ntu
"""


def write_inputs(names: list[str], videos: int, frames: int) -> None:
    random = np.random.default_rng(2027)
    stance = random_stance(random, 1)

    def poses(length: int) -> np.ndarray:
        return lower_oneself(stance, bool(random.integers(2)), random, length)

    def write(path: str, suffix: str, contents: list[bytes], clips: list[str]) -> None:
        with zipfile.ZipFile("few.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for number, content in enumerate(contents):
                archive.writestr(f"{number}{suffix}", content)
        write_many_clips(Path("few.zip"), Path("raw", path), clips, suffix)

    Path("raw").mkdir()
    filmed, seen = names[:: len(names) // videos], poses(FILMED_FRAMES)
    write("videos.zip", "_rgb.avi", [video_bytes(draw_frames(seen, stance, True, random))], filmed)
    for split in SPLITS:  # each has recordings of its own, or a run would refuse to score them
        own = [name for name in names if ntu.place(name).split == split]
        others = [skeleton_text({1: poses(length)}) for length in random.integers(45, 130, 10)]
        write(f"{split}.zip", ".skeleton", others, [name for name in own if name not in filmed])
        shown = skeleton_text({1: poses(FILMED_FRAMES)})
        write(f"{split}-filmed.zip", ".skeleton", [shown], [name for name in own if name in filmed])
    Path("takes").mkdir()
    header = ",".join(["time", *(f"{joint}_{axis}" for joint in ntu.dataset().recorded.joints for axis in "xyz")])
    for take in range(max(len(names) // 100, 3)):
        rows = np.c_[np.arange(frames) / 30, poses(frames).reshape(frames, -1)]
        np.savetxt(f"takes/s{take}_sit.csv", rows, "%.4f", ",", header=header, comments="")
    Path("takes/clips.toml").write_text('units = "m"')
    Path("one.skeleton").write_bytes(skeleton_text({1: poses(frames)}))
    Path("grid.toml").write_text('[sweep]\ndataset = "ntu"\n[train]\nsteps = 20\n[grid]\nseed = [0]')


def steps(batch: int) -> Iterator[tuple[str, Callable[[], object]]]:
    for line in COMMANDS.strip().splitlines():
        yield f"posecast {line}", partial(command, *POSECAST, *line.split())
    yield "Windows(...)", partial(Windows, "shards", "ntu")
    windows = Windows("shards", "ntu")
    numbers = np.random.default_rng(0).integers(len(windows), size=1000).tolist()
    yield "windows[i], 1000 times", lambda: [windows[number] for number in numbers]
    yield "windows.batch, of 1000", partial(windows.batch, numbers)
    yield "Forecaster.load", partial(Forecaster.load, "run")
    yield "Forecaster.pretrained", partial(Forecaster.pretrained, joints="kinect")
    model, observed = Forecaster.load("run"), windows.batch(np.resize(numbers, batch))["observed"]
    yield "predict, of 4 or 4096 windows", partial(model.predict, observed)
    yield "forecast and radius, of the same", lambda: model.forecast(observed).radius()
    stream = model.stream()
    yield "stream.push, 1000 times", lambda: [stream.push(observed[0, 0]) for _ in range(1000)]


@click.command()
@click.option("--tiny", is_flag=True, help="Stop after the seven clips.")
def main(tiny: bool) -> None:
    os.environ.pop("POSECAST_CACHE", None)
    seconds: dict[str, list[str]] = {}
    for names, videos, frames, batch in list(SIZES.values())[: 1 if tiny else None]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder), quiet():
            write_inputs(names, videos, frames)
            for title, work in steps(batch):
                began = time.perf_counter()
                work()
                seconds.setdefault(f"`{title}`", []).append(f"{time.perf_counter() - began:.3g}")
                print(title, *seconds[f"`{title}`"], file=sys.__stderr__, flush=True)
    rows = [[title, *times] for title, times in seconds.items()]
    print(tabulate(rows, ["Seconds", *SIZES], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
