"""The `demo` command: preparing, training and reporting on synthetic data."""

import logging
from pathlib import Path
from typing import Any

import click

from posecast.cache.status import status
from posecast.cli import options, text
from posecast.recipes.reading import recipe_settings

RUNS = {"skeleton only": ("plain", None), "with the image gate": ("gated", "p1")}  # the folder, and --iaa
HORIZONS = ("333", "667", "1000")


@click.command(epilog="Example: posecast demo --out demo")
@click.option(
    "--out", type=options.FOLDER, default="demo", show_default=True, help="The folder for all of the demo's files."
)
@options.as_json
def demo(out: Path, as_json: bool) -> None:
    """Go from synthetic downloads to trained models and a report.

    It needs no licensed data and no GPU.
    """
    from posecast.experiments import report
    from posecast.pipeline import prepare
    from posecast.pipeline.synthetic.downloads import write_downloads
    from posecast.train import evaluate, train

    def say(step: str) -> None:
        click.secho(f"\n{step}", err=True, bold=True)

    def every_tenth_epoch(record: logging.LogRecord) -> bool:
        return not isinstance(record.args, dict) or record.args["epoch"] % 10 == 0

    loop_log = logging.getLogger("posecast.train.loop")
    loop_log.addFilter(every_tenth_epoch)
    click.get_current_context().call_on_close(lambda: loop_log.removeFilter(every_tenth_epoch))
    cache = out / "shards"
    say(f"1. Writing synthetic downloads to {out / 'downloads'}. With a chair people sit; without, they squat.")
    write_downloads(out / "downloads")
    say("2. Preparing them.")
    manifest, problems = prepare(cache, "ntu", [out / "downloads"])
    if problems:
        raise click.ClickException(f"{problems[0]['message']}. Delete {out} and run the demo again.")
    click.echo(text.status(status(manifest)), err=True)
    runs, scores, settings = [], {}, recipe_settings("controls-demo", "train", "ntu")
    for step, (title, (folder, iaa)) in enumerate(RUNS.items(), 3):
        say(f"{step}. Training a small Traj-GCN, {title}.")
        own = settings | ({"iaa": iaa} if iaa else {"iaa_layers": None})
        runs.append(train(cache, "ntu", out / "runs" / folder, with_features=True, **own))
        scores[title] = evaluate(cache, "ntu", runs[-1])
    say("5. Writing the report.")
    page = report(runs, out / "report", cache=cache, title="Forecast errors on synthetic people")["page"]
    options.show(scores, as_json, _table)
    say(f"Open {page} for the figures.")


def _table(scores: dict[str, Any]) -> str:
    first = next(iter(scores.values()))
    rows = [
        [title, result["mpjpe"], *(result["at_ms"][ms] for ms in HORIZONS)]
        for title, result in ({"zero velocity": first["zero_velocity"]} | scores).items()
    ]
    table = text.table([["", "MPJPE", *(f"at {ms} ms" for ms in HORIZONS)], *rows])
    return f"\nSynthetic data: error in mm on {first['windows']} windows of unseen performers\n{table}"
