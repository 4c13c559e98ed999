"""`demo`: the whole path on synthetic downloads."""

import logging
from pathlib import Path
from typing import Any

import click

from posecast.cache.status import status
from posecast.cli import options, text
from posecast.pipeline.preparation import prepare
from posecast.recipes.reading import recipe_settings

MODELS: dict[str, dict[str, Any]] = {"skeleton only": {"iaa_layers": None}, "with the image gate": {"iaa": "p1"}}
HORIZONS = ("333", "667", "1000")


@click.command(epilog="Example: posecast demo --out demo")
@click.option(
    "--out", type=options.FOLDER, default="demo", show_default=True, help="For downloads, shards, runs and the report."
)
@options.as_json
def demo(out: Path, as_json: bool) -> None:
    """Synthetic downloads to shards to trained models to a report, with no licence needed."""
    from posecast.experiments.reporting.comparison import compare, find_runs
    from posecast.experiments.reporting.page import write_report
    from posecast.pipeline.synthetic.downloads import write_downloads
    from posecast.train.scoring.scores import evaluate
    from posecast.train.trainer import train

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
    scores, settings = {}, recipe_settings("controls-demo", "train", "ntu")
    for step, (title, changes) in enumerate(MODELS.items(), 3):
        say(f"{step}. Training a small Traj-GCN, {title}.")
        run = out / "runs" / ("gated" if "iaa" in changes else "plain")
        train(cache, "ntu", run, with_features=True, **options.given(settings | changes))
        scores[title] = evaluate(cache, "ntu", run)
    say("5. Writing the report.")
    runs = find_runs([out / "runs/plain", out / "runs/gated"])
    page = write_report(compare(runs, manifest), out / "report", data="synthetic people")["page"]
    options.show(scores, as_json, _table)
    say(f"Open {page} for the figures.")


def _table(scores: dict[str, Any]) -> str:
    first = next(iter(scores.values()))
    rows = [
        [title, result["mpjpe"], *(result["at_ms"][ms] for ms in HORIZONS)]
        for title, result in ({"zero velocity": first["zero_velocity"]} | scores).items()
    ]
    header = ["", "MPJPE", *(f"at {ms} ms" for ms in HORIZONS)]
    return f"\nSynthetic data: error in mm on {first['windows']} windows of unseen performers\n" + text.table(
        [header, *rows]
    )
