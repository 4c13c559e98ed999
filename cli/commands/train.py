"""`train` and `evaluate`."""

import json
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import click

from posecast.cache.manifest import SPLITS
from posecast.cli import options, scores
from posecast.core.devices import Machine
from posecast.train.models import BASELINE_NAMES
from posecast.train.models.options import ModelFlags
from posecast.train.scoring.protocols import PROTOCOLS
from posecast.train.settings import PRECISIONS, TrainSettings

MACHINE = ("device", "precision", "minutes")  # flags that are no settings of a run
_MODEL = ["model", "init", "options", *(item.name for item in fields(ModelFlags))]
_WINDOWS = ["cache", "name", "partial", "observed", "future", "with_features", "fuse_images", "control"]
SECTIONS = {
    "Run": ["out", "recipe"],
    "Data and images": _WINDOWS,
    "Model": _MODEL,
    "Training": [item.name for item in fields(TrainSettings) if item.name not in _MODEL + _WINDOWS],
    "Machine": list(MACHINE),
}


class _Sectioned(click.Command):
    """A command whose --help lists its flags under the headings of `SECTIONS`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([record for name in names if (record := records[name])])


def _read_options(ctx: click.Context, param: click.Parameter, words: tuple[str, ...]) -> dict[str, Any] | None:
    """Parse each --option NAME=VALUE into a dict. A value is read as JSON, or else as text."""
    values: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        key = key.replace("-", "_")
        if not key or not equals or key in values:
            raise click.BadParameter(f"{key} is given twice" if key in values else f"{word!r} is not NAME=VALUE")
        values[key] = {"True": True, "False": False, "None": None}.get(text, text)
        with suppress(ValueError):
            values[key] = json.loads(text)
    return values or None


device = options.combine(
    options.settings(Machine, only=("device",)),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        help="Precision of matrix products; auto is bfloat16 where the hardware has it.  [default: auto]",
    ),
)
scored_windows = options.combine(
    click.option(
        "--split",
        type=click.Choice(SPLITS),
        multiple=True,
        default=["test"],
        show_default=True,
        help="The split to score. Repeat it to score several together.",
    ),
    click.option(
        "--protocol",
        type=click.Choice(PROTOCOLS),
        default="all",
        show_default=True,
        help="The windows to score; p8 and p256 are Human3.6M's published test samples.",
    ),
)
training_flags = options.combine(
    options.settings(TrainSettings, ModelFlags),
    click.option(
        "--option",
        "options",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_read_options,
        help="An option of the model; may be repeated. The flags below each set one such option.",
    ),
)
run_options = options.combine(
    click.option("--out", type=options.FOLDER, required=True, help="The run folder; one that exists is resumed."),
    options.minutes,
    options.recipe,
    training_flags,
    device,
)


@click.command(cls=_Sectioned, epilog="Example: posecast train ntu --out runs/first")
@options.combine(options.preparation, run_options, options.partial)
def train(dataset: str, cache: Path, out: Path, **flags: Any) -> None:
    """Train a forecaster, or resume one.

    Each model has its own defaults; on h36m they are its authors' settings. The settings in force are printed first.
    """
    from posecast.train import train

    train(cache, dataset, out, **options.given(flags))


@click.command(epilog="Example: posecast evaluate ntu --run runs/first --split val")
@options.preparation
@click.option("--run", type=options.FOLDER, help="The run to score, or pretrained.")
@click.option("--model", type=click.Choice(BASELINE_NAMES), help="Score this baseline in place of a run.")
@scored_windows
@click.option("--observed", type=int, help="Frames before each forecast.  [default: the run's, or as prepared]")
@click.option("--future", type=int, help="Future frames to score.  [default: all the run's, or as prepared]")
@click.option(
    "--with-features/--no-with-features", default=None, help="Only windows with an image.  [default: the run's]"
)
@click.option("--last-epochs", is_flag=True, help="Average the scores of the epochs that --keep-epochs kept.")
@click.option("--tables", is_flag=True, help="Also print the error for every horizon, joint and action.")
@device
@options.partial
@options.as_json
def evaluate(dataset: str, cache: Path, run: Path | None, as_json: bool, tables: bool, **flags: Any) -> None:
    """Score a run in millimetres, beside the baselines."""
    if bool(run) == bool(flags["model"]):
        raise click.UsageError(f"give either --run RUN or --model {'|'.join(BASELINE_NAMES)}")
    from posecast.train import evaluate

    options.show(
        evaluate(cache, dataset, run, **options.given(flags)), as_json, partial(scores.evaluated, tables=tables)
    )


COMMANDS = [train, evaluate]
