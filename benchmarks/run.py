"""posecast beside the plain baselines, on the same cores in the same run. See docs/benchmarks.md."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import click
from inputs import Inputs
from measure import quiet, row

from posecast.cli.text import table
from posecast.core.devices import Machine

SECTIONS = {"cpu": ("skeletons", "images", "training", "forecasts"), "cuda": ("images", "training")}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS["cpu"]))
@click.option("--device", type=click.Choice(list(SECTIONS)), default="cpu", show_default=True)
@click.option("--only", default="", help="Time only the rows whose title holds this.")
def main(sections: tuple[str, ...], device: str, only: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder, quiet():
        inputs = Inputs.make(Path(folder), device)
        for section in sections or SECTIONS[device]:
            for case in (case for case in import_module(section).cases(inputs) if only in case.title):
                rows.append(row(case))
                print(*rows[-1], sep="  ", file=sys.__stderr__, flush=True)
    title = f"{'Real' if inputs.samples else 'Synthetic'} data, {Machine().workers} cores, {device}"
    print(table([[title, "posecast", "plain", "ratio", "target", "peak MB", "plain"], *rows]))


if __name__ == "__main__":
    main()
