"""posecast beside the plain baselines, on the same cores in the same run. See docs/benchmarks.md."""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import TextIO

import click
from inputs import Inputs
from measure import Case, Measurement, measure, quiet
from tabulate import tabulate

from posecast.core.devices import Machine

SECTIONS = {"cpu": ("skeletons", "readers", "images", "training", "forecasts"), "cuda": ("images", "training")}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS["cpu"]))
@click.option("--device", type=click.Choice(list(SECTIONS)), default="cpu", show_default=True)
@click.option("--only", default="", help="Time only the rows whose title holds this.")
@click.option("--skip", help="Leave out the rows whose title holds this.")
@click.option("--alone", is_flag=True, help="Time only posecast's side.")
@click.option("--json", "rows_file", type=click.File("a"), help="Add each row to this file at once, as a line of JSON.")
def main(sections: tuple[str, ...], device: str, only: str, skip: str | None, alone: bool, rows_file: TextIO | None):
    rows = []
    with tempfile.TemporaryDirectory() as folder, quiet():
        inputs = Inputs.make(Path(folder), device, alone)
        for case in (case for name in sections or SECTIONS[device] for case in import_module(name).cases(inputs)):
            if only not in case.title or (skip and skip in case.title):
                continue
            sides = {"posecast": case.ours} | ({"plain": case.plain} if case.plain and not alone else {})
            measured = {name: measure(side, case.warm_up, case.repeats, case.commands) for name, side in sides.items()}
            rows.append(cells(case, *measured.values()))
            print(*rows[-1], sep="  ", file=sys.__stderr__, flush=True)
            if rows_file:
                row = {"title": case.title, "unit": case.unit} | {name: m._asdict() for name, m in measured.items()}
                print(json.dumps(row), file=rows_file, flush=True)
    print(f"{'Real' if inputs.samples else 'Synthetic'} data, {Machine().workers} cores, {device}\n")
    header = ["Work", "Unit", "posecast", "Plain", "Ratio", "Peak MB", "Plain's peak MB"]
    print(tabulate(rows, header, "github", disable_numparse=True))


def cells(case: Case, ours: Measurement, plain: Measurement | None = None) -> list[str]:
    per_second = {"s": 1, "ms": 1000}.get(case.unit)

    def shown(side: Measurement) -> str:
        value = per_second / side.per_second if per_second else side.per_second
        return f"{value:.3g}" if value < 100 else f"{value:,.0f}"

    first = [case.title, case.unit if per_second else f"{case.unit}/s", shown(ours)]
    if not plain:
        return [*first, "", "", f"{ours.peak_mb:.0f}", ""]
    ratio = f"{ours.per_second / plain.per_second:.1f}x"
    return [*first, shown(plain), ratio, f"{ours.peak_mb:.0f}", f"{plain.peak_mb:.0f}"]


if __name__ == "__main__":
    main()
