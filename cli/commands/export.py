"""The `export` commands."""

from pathlib import Path
from typing import Any

import click

from posecast.cache import Windows
from posecast.cache.manifest import SPLITS, Manifest
from posecast.cli import options
from posecast.core.files import write_atomically
from posecast.train.settings import TrainSettings

FILE = click.Path(dir_okay=False, path_type=Path)


@click.group(epilog="Example: posecast export onnx runs/first")
def export() -> None:
    """Export a run as ONNX, or shards in another tool's format."""


@export.command(epilog="Example: posecast export onnx runs/first --out first.onnx")
@click.argument("run", type=options.FOLDER)
@click.option("--out", type=FILE, help="The file to write.  [default: RUN/model.onnx, or pretrained.onnx]")
def onnx(run: Path, out: Path | None) -> None:
    """Export a run as an ONNX model, from `observed` poses (and `features`, if it uses images) to `future` poses."""
    from posecast.train.run import Run
    from posecast.train.storage.onnx_graph import onnx_graph

    opened = Run.open(run)
    out = out or (Path("pretrained.onnx") if opened.reference == "pretrained" else run / "model.onnx")
    write_atomically(out, onnx_graph(opened)[0])
    click.echo(f"wrote {out}", err=True)


@export.command(epilog="Example: posecast export npz ntu --split test")
@options.preparation
@click.option("--split", "splits", type=click.Choice(SPLITS), multiple=True, help="May be repeated.  [default: all]")
@click.option("--out", type=options.FOLDER, default="windows", show_default=True, help="The folder for SPLIT.npz.")
@options.combine(options.settings(TrainSettings, only=("observed", "future", "with_features")), options.partial)
def npz(dataset: str, cache: Path, name: str, splits: tuple[str, ...], out: Path, **flags: Any) -> None:
    """Export centred windows as NumPy arrays. Windows overlap, so they take about 20 times the frames' disk space."""
    from posecast.pipeline.export import write_npz

    manifest = Manifest.open(cache, dataset, name)
    for split in splits or SPLITS:
        windows = Windows.of(manifest, split, **options.given(flags))
        if splits:
            windows.require_some()
        if len(windows):
            write_npz(windows, out / f"{split}.npz")
        click.echo(
            f"{len(windows):,} windows" + (f" in {out / split}.npz" if len(windows) else f" in {split}"), err=True
        )


@export.command(epilog="Example: posecast export pyskl ntu --out ntu120_3danno.pkl")
@options.preparation
@click.option("--out", type=FILE, help="The file to write.  [default: DATASET_3danno.pkl]")
@options.partial
def pyskl(dataset: str, cache: Path, name: str, out: Path | None, partial: bool) -> None:
    """Export the selected person of each clip in pyskl's annotation format."""
    from posecast.pipeline.export import write_pyskl

    count = write_pyskl(Manifest.open(cache, dataset, name), out := out or Path(f"{dataset}_3danno.pkl"), partial)
    click.echo(f"{count:,} annotations in {out}", err=True)
