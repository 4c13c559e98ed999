"""The `report` command."""

from pathlib import Path
from typing import Any

import click

from posecast.cache.manifest import SPLITS
from posecast.cli import options
from posecast.pipeline.datasets import DATASETS
from posecast.train.scoring.protocols import PROTOCOLS

from .train import device


@click.command(epilog="Example: posecast report runs/plain runs/gated")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", type=options.FOLDER, default="report", show_default=True, help="For the page and its files.")
@click.option("--dataset", type=click.Choice(list(DATASETS)), help="Score on this one.  [default: the runs']")
@click.option(
    "--cache", type=options.FOLDER, envvar="POSECAST_CACHE", show_envvar=True,
    help="Where the shards are.  [default: where the first run found them, else shards]",
)  # fmt: skip
@click.option("--name", help="One of several preparations.  [default: the first run's]")
@click.option("--split", type=click.Choice(SPLITS), multiple=True, help="May be repeated.  [default: test]")
@click.option("--protocol", type=click.Choice(PROTOCOLS), help="Which windows; p8 and p256 are h36m's.  [default: all]")
@click.option("--pair", nargs=2, metavar="MODEL MODEL", help="Two names in the table, to compare for each action.")
@click.option("--title", help="The page's heading.")
@options.combine(device, options.as_json)
def report(as_json: bool, split: tuple[str, ...], **flags: Any) -> None:
    """Compare runs on one HTML page, with figures and tables as files.

    A sweep's folder stands for its runs, and runs that differ only in their seed are pooled.
    """
    from posecast.experiments import report

    options.show(report(split=split or "test", **options.given(flags)), as_json, str)
