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
@click.option("--out", type=options.FOLDER, default="report", show_default=True, help="The folder to write to.")
@click.option("--dataset", type=click.Choice(list(DATASETS)), help="The dataset to score on.  [default: the runs']")
@click.option(
    "--cache", type=options.FOLDER, envvar="POSECAST_CACHE", show_envvar=True,
    help="Where the shards are.  [default: where the first run found them, else shards]",
)  # fmt: skip
@click.option("--name", help="The name of the dataset's preparation.  [default: the first run's]")
@click.option("--split", type=click.Choice(SPLITS), multiple=True, help="Split to score; repeatable.  [default: test]")
@click.option("--protocol", type=click.Choice(PROTOCOLS), help="Windows to score; p8, p256: h36m only.  [default: all]")
@click.option("--pair", nargs=2, metavar="MODEL MODEL", help="Two of the report's models, to compare for each action.")
@click.option("--title", help="The page's heading.")
@click.option("--label", "labels", multiple=True, metavar="MODEL=LABEL", help="Rename a model. May be repeated.")
@click.option("--at-ms", type=int, multiple=True, help="A horizon to show in tables and poses. May be repeated.")
@click.option("--single-column", is_flag=True, help="Make the figures as wide as one column of a paper.")
@click.option("--clip", help="The clip whose forecast poses are drawn.  [default: one with much movement]")
@click.option("--frame", type=int, help="The last observed frame of the forecast that is drawn.")
@options.combine(device, options.as_json)
def report(as_json: bool, split: tuple[str, ...], labels: tuple[str, ...], **flags: Any) -> None:
    """Compare runs on one HTML page, with figures and tables as files.

    A sweep's folder stands for its runs, and runs that differ only in their seed are pooled. RUN may be
    `pretrained`.
    """
    from posecast.experiments import report

    if not all("=" in label for label in labels):
        raise click.UsageError("--label takes MODEL=LABEL, as in --label runs/mine=Ours")
    renamed = {name: label for name, _, label in (each.rpartition("=") for each in labels)}  # a sweep's names hold "="
    options.show(report(split=split or "test", labels=renamed, **options.given(flags)), as_json, str)
