"""The shipped weights' errors on the samples, with no training and after fine-tuning. See docs/pretrained.md."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

import click
import numpy as np
from measure import quiet

from posecast.cache import Windows
from posecast.pipeline import prepare
from posecast.train import evaluate, train

ALL = ["train", "val", "test"]
# Each row's dataset, preparation and splits.
ROWS = {
    "NTU sample, validation": ("ntu", "default", ["val"]),
    "NTU sample, test": ("ntu", "default", ["test"]),
    "PKU-MMD sample, all": ("pku", "default", ALL),
    "PKU-MMD sample, test": ("pku", "default", ["test"]),
    "Azure Kinect, one recording": ("clips", "azure", ALL),
    "ACCAD, all takes": ("clips", "accad", ALL),
}


def prepare_samples(samples: Path, folder: Path) -> Path:
    accad = shutil.copytree(samples / "accad", folder / "accad")
    (accad / "clips.toml").write_text('units = "cm"\n')
    prepare(cache := folder / "shards", "ntu", [samples / "ntu"], images=False)
    prepare(cache, "pku", [samples / "pku1"], images=False)
    prepare(cache, "clips", [samples / "formats/azure_kinect.csv"], name="azure")
    prepare(cache, "clips", [accad], name="accad")
    return cache


def last_step_error(windows: Windows, frames: int) -> float:
    """The mean error over the first `frames` if each joint repeats its last step."""
    batch = windows.batch(range(len(windows)))
    last, step = batch["observed"][:, -1:], np.diff(batch["observed"][:, -2:], axis=1)
    forecast = last + step * np.arange(1, frames + 1)[:, None, None]
    return float(np.linalg.norm(forecast - batch["future"][:, :frames], axis=-1).mean())


@click.command()
@click.option("--seeds", default=0, help="Also fine-tune, and train from scratch, with this many seeds.")
def main(seeds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, quiet():
        cache = prepare_samples(Path(os.environ["POSECAST_SAMPLES"]), Path(scratch))
        for title, (dataset, name, splits) in ROWS.items():
            scores = evaluate(cache, dataset, "pretrained", name=name, split=splits)
            error, still, radius = scores["mpjpe"], scores["zero_velocity"]["mpjpe"], scores["radius"]
            figures = f"{error:.1f} | {still:.1f} | {error / still:.3f} | {radius['covered']:.1%}"
            print(f"| {title} | {scores['windows']:,} | {figures} | {radius['mean_mm']:.0f} |", flush=True)
        repeated = last_step_error(Windows(cache, dataset, splits, name=name), 3)
        print(f"{title}, first 100 ms: {scores['mean_up_to_ms']['100']:.1f} mm; the last step repeated: {repeated:.1f}")
        for dataset, name in [("ntu", "default"), ("clips", "accad")] if seeds else []:
            for init in ("pretrained", "none"):
                runs = [
                    train(cache, dataset, Path(scratch, f"{name}-{init}-{seed}"), name=name, init=init, seed=seed)
                    for seed in range(seeds)
                ]
                cells = [f"{statistics.fmean(run.progress().seconds for run in runs):.0f} s"]
                for split in ("val", "test"):
                    errors = [evaluate(cache, dataset, run, name=name, split=split)["mpjpe"] for run in runs]
                    cells.append(f"{np.mean(errors):.1f}" + (f" ± {statistics.stdev(errors):.1f}" if seeds > 1 else ""))
                print(f"| {dataset} {name} | --init {init} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
