"""`report`, `predict` and `export`."""

from pathlib import Path
from typing import Any

import click

from posecast.cache import Windows
from posecast.cache.manifest import DEFAULT_NAME, SPLITS, Manifest
from posecast.cli import options, scores
from posecast.core.files import write_atomically
from posecast.pipeline.datasets import DATASETS
from posecast.pipeline.stages.stage import Machine
from posecast.train.settings import TrainSettings

from . import training

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING = click.Path(dir_okay=False, exists=True, path_type=Path)


@click.command(epilog="Example: posecast report runs/plain runs/gated")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", type=options.FOLDER, default="report", show_default=True, help="For the page and its files.")
@click.option("--dataset", type=click.Choice(list(DATASETS)), help="Score on this one.  [default: the runs']")
@click.option(
    "--cache", type=options.FOLDER, envvar="POSECAST_CACHE", show_envvar=True,
    help="Where the shards are.  [default: where the first run found them, else shards]",
)  # fmt: skip
@click.option("--name", help="One of several preparations.  [default: the first run's]")
@training.scored_windows
@click.option("--pair", nargs=2, metavar="MODEL MODEL", help="Two names in the table, to compare for each action.")
@options.combine(training.device, options.as_json)
def report(
    runs: tuple[Path, ...],
    out: Path,
    dataset: str | None,
    cache: Path | None,
    name: str | None,
    pair: tuple[str, str] | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Compare runs on one HTML page, with its figures and tables as files. A sweep's folder stands for its runs."""
    from posecast.experiments.reporting.comparison import compare, find_runs
    from posecast.experiments.reporting.page import write_report

    found = find_runs([run for run in runs if not run.is_file()] or runs)  # so RUN/* may match a sweep's table
    if not dataset and len(datasets := sorted({run.dataset for run in found})) > 1:
        raise click.UsageError(f"these runs are of {' and '.join(datasets)}: report them apart, or give --dataset")
    shards = Path(found[0].shards or "shards/-/" + DEFAULT_NAME)
    cache = cache or (shards.parents[1] if shards.exists() else Path("shards"))
    manifest = Manifest.open(cache, dataset or found[0].dataset, name or shards.name)
    options.show(write_report(compare(found, manifest, **options.given(flags)), out, pair), as_json, scores.reported)


@click.command(epilog="Example: posecast predict runs/first S001C001P003R001A008.skeleton")
@click.argument("run", type=options.FOLDER)
@click.argument("file", type=EXISTING)
@click.option("--video", type=EXISTING, help="Its video.  [default: one of the same name beside it]")
@click.option("--frame", type=int, help="Forecast only from this frame, counted from 0.  [default: from all]")
@click.option("--out", type=options.FOLDER, default="predictions", show_default=True, help="For the results.")
@options.combine(options.settings(Machine), options.as_json)
def predict(
    run: Path, file: Path, video: Path | None, frame: int | None, out: Path, as_json: bool, **flags: Any
) -> None:
    """Forecast from a recording: arrays, an animation and, with a Kinect's video, an overlay.

    FILE is a .skeleton, a .txt of PKU-MMD or Human3.6M, or a .csv or .npz of your own.
    """
    from posecast.forecast.drawing import write_forecasts
    from posecast.forecast.recording import forecast_file
    from posecast.train.run import Run

    trained = Run.open(run)
    made = forecast_file(trained, file, video, frame, Machine(**options.given(flags)))
    files = list(map(str, write_forecasts(trained, made, out, file.stem)))
    result = {"frames": len(made.positions), "forecasts": len(made.frames), "files": files}
    said = f"{len(made.frames):,} forecasts from {len(made.positions):,} frames: {', '.join(files)}"
    options.show(result, as_json, lambda _: said)


@click.group(epilog="Example: posecast export onnx runs/first")
def export() -> None:
    """A run as ONNX, or shards in another tool's format."""


@export.command(epilog="Example: posecast export onnx runs/first --out first.onnx")
@click.argument("run", type=options.FOLDER)
@click.option("--out", type=FILE, help="The file to write.  [default: RUN/model.onnx]")
def onnx(run: Path, out: Path | None) -> None:
    """A model that onnxruntime runs alone: `observed` poses, and `features` if it uses them, to `future` poses."""
    from posecast.forecast.standalone import converted
    from posecast.train.run import Run

    write_atomically(out := out or run / "model.onnx", converted(Run.open(run))[0])
    click.echo(f"wrote {out}", err=True)


@export.command(epilog="Example: posecast export npz ntu --split test")
@options.preparation
@click.option("--split", "splits", type=click.Choice(SPLITS), multiple=True, help="May be repeated.  [default: all]")
@click.option("--out", type=options.FOLDER, default="windows", show_default=True, help="For a file of each split.")
@options.combine(options.settings(TrainSettings, only=("observed", "future", "with_features")), options.partial)
def npz(dataset: str, cache: Path, name: str, splits: tuple[str, ...], out: Path, **flags: Any) -> None:
    """Centred windows as NumPy arrays. They take about 20 times the room of the frames."""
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
    """The selected person of each clip, in pyskl's annotation format."""
    from posecast.pipeline.export import write_pyskl

    count = write_pyskl(Manifest.open(cache, dataset, name), out := out or Path(f"{dataset}_3danno.pkl"), partial)
    click.echo(f"{count:,} annotations in {out}", err=True)


COMMANDS = [report, predict, export]
