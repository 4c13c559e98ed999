"""`prepare`, and a command for each stage."""

from pathlib import Path
from typing import Any

import click

from posecast.cli import options, text
from posecast.core.devices import Machine
from posecast.core.settings import Settings
from posecast.pipeline import preparation
from posecast.pipeline.stages.table import STAGES


def _command(stage: str | None, about: str, kinds: tuple[type[Settings], ...], example: str) -> click.Command:
    @options.preparation
    @options.raw
    @options.recipe
    @options.settings(*kinds, Machine)
    @options.part
    @click.option("--skip-damaged", is_flag=True, help="Exit with 0 even if some input is damaged.")
    def run(
        dataset: str,
        cache: Path,
        name: str,
        raw: tuple[str, ...],
        skip_damaged: bool,
        write_images: Path | None = None,
        **flags: Any,
    ) -> None:
        manifest, problems = preparation.prepare(cache, dataset, raw, name=name, stage=stage, **options.given(flags))
        if write_images:
            from posecast.pipeline.inspect.preview import write_crops

            problems += write_crops(manifest, write_images, flags["part"])
        click.echo(text.prepared(manifest, problems), err=True)
        if problems and not skip_damaged:
            raise SystemExit(1)

    if stage == "crop":
        run = click.option("--write-images", type=options.FOLDER, help="Also write each crop there, as JPEG.")(run)
    verb = stage or "prepare"
    epilog = f"A flag that is left out keeps its stored value.\n\nExample: posecast {verb} ntu {example}".rstrip()
    return click.command(verb, help=about, epilog=epilog)(run)


COMMANDS = [
    _command(None, "Run all stages that are not up to date.", preparation.SETTINGS, "--raw downloads"),
    *(_command(name, kind.help, kind.settings, kind.example) for name, kind in STAGES.items()),
]
