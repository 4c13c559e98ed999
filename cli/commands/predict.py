"""The `predict` command."""

from pathlib import Path
from typing import Any

import click

from posecast.cli import options
from posecast.core.devices import Machine
from posecast.core.errors import PosecastError
from posecast.core.settings import flag
from posecast.motion.axes import UP_AXES

EXISTING = click.Path(dir_okay=False, exists=True, path_type=Path)


@click.command(epilog="Example: posecast predict pretrained walk.bvh --units cm")
@click.argument("run", type=click.Path(file_okay=False))
@click.argument("file", type=EXISTING)
@click.option("--units", metavar="NAME|MM", help="The file's unit, such as cm, if it states none.")
@click.option("--up", type=click.Choice(UP_AXES), help="The file's up axis.  [default: found from the body]")
@click.option("--recorded-fps", type=float, help="The file's frame rate, if it states none.")
@click.option("--video", type=EXISTING, help="The recording's video.  [default: one of the same name beside FILE]")
@click.option("--frame", type=int, help="Forecast only from this frame, counted from 0.  [default: from all]")
@click.option("--out", type=options.FOLDER, default="predictions", show_default=True, help="The folder to write to.")
@options.combine(options.settings(Machine), options.as_json)
def predict(run: str, file: Path, out: Path, as_json: bool, **flags: Any) -> None:
    """Forecast from a recording: arrays, an animation and, with a Kinect's video, an overlay.

    RUN is a run's folder, or `pretrained` for the built-in weights. FILE is a BVH, TRC, C3D, CSV, .npy or .npz
    file, or a skeleton file of a benchmark dataset.
    """
    from posecast.forecast.drawing import write_forecasts
    from posecast.forecast.recording import forecast_file
    from posecast.pipeline.readers.recording import UnstatedError

    try:
        made = forecast_file(run, file, **options.given(flags))
    except UnstatedError as error:
        if error.key not in flags:
            raise
        raise PosecastError(f"{error}, or give {flag(error.key)} {error.proposal}") from None
    files = list(map(str, write_forecasts(made, out, file.stem)))
    result = {"frames": len(made.positions), "forecasts": len(made.frames), "files": files}
    plural = "" if len(made.frames) == 1 else "s"
    said = f"{len(made.frames):,} forecast{plural} from {len(made.positions):,} frames: {', '.join(files)}"
    options.show(result, as_json, lambda _: said)
