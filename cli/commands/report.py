"""The `report` command."""

from pathlib import Path
from typing import Any

import click

from posecast.cache.manifest import DEFAULT_NAME, Manifest
from posecast.cli import comparisons, options
from posecast.pipeline.datasets import DATASETS

from . import train as training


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
    options.show(
        write_report(compare(found, manifest, **options.given(flags)), out, pair), as_json, comparisons.reported
    )
