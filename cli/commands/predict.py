"""The `predict` command."""

from pathlib import Path
from typing import Any

import click

from posecast.cli import options
from posecast.core.devices import Machine

EXISTING = click.Path(dir_okay=False, exists=True, path_type=Path)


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
