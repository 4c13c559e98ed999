"""`check`, `prepare`, and a command for each stage."""

from pathlib import Path
from typing import Any

import click

from posecast.cache.window_settings import WindowSettings
from posecast.cli import options, text
from posecast.core.devices import Machine
from posecast.core.settings import Settings
from posecast.pipeline import preparation
from posecast.pipeline.stages.crop import CropSettings
from posecast.pipeline.stages.features import FeatureSettings
from posecast.pipeline.stages.filter import FilterSettings
from posecast.recipes.reading import recipe_settings

STAGE_HELP: dict[str, tuple[str, tuple[type[Settings], ...]]] = {
    "parse": ("Stage 1: read every body in the skeleton files.", ()),
    "select": ("Stage 2: choose the person whose joints vary most.", ()),
    "filter": ("Stage 3: mark the frames that are noise.", (FilterSettings, WindowSettings)),
    "joints": ("Stage 4: keep the joints to forecast, with their averages.", ()),
    "crop": ("Stage 5: place a square about the person.", (CropSettings, WindowSettings)),
    "features": ("Stage 6: encode the crops with an image backbone.", (FeatureSettings,)),
}
EXAMPLE_FLAGS = {
    "prepare": " --raw downloads",
    "parse": " --raw downloads",
    "filter": " --max-step-mm 300",
    "crop": " --write-images crops",
    "features": " --backbone resnet18",
}


def _settings(dataset: str, recipe: str | None, flags: dict[str, Any]) -> dict[str, Any]:
    return recipe_settings(recipe, "prepare", dataset) | options.given(flags)


def _command(stage: str | None, about: str, kinds: tuple[type[Settings], ...]) -> click.Command:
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
        recipe: str | None,
        skip_damaged: bool,
        write_images: Path | None = None,
        **flags: Any,
    ) -> None:
        settings = _settings(dataset, recipe, flags)
        manifest, problems = preparation.prepare(cache, dataset, raw, name=name, stage=stage, **settings)
        if write_images:
            from posecast.pipeline.inspect.preview import write_crops

            problems += write_crops(manifest, write_images, flags["part"])
        click.echo(text.prepared(manifest, problems), err=True)
        if problems and not skip_damaged:
            raise SystemExit(1)

    if stage == "crop":
        run = click.option("--write-images", type=options.FOLDER, help="Also write each crop there, as JPEG.")(run)
    verb = stage or "prepare"
    example = f"posecast {verb} ntu{EXAMPLE_FLAGS.get(verb, '')}"
    epilog = f"A flag that is left out keeps its stored value.\n\nExample: {example}"
    return click.command(verb, help=about, epilog=epilog)(run)


@click.command(epilog="Example: posecast check ntu --raw downloads")
@options.preparation
@options.raw
@options.recipe
@options.settings(*preparation.SETTINGS, Machine)
@click.option("--seconds", default=10.0, show_default=True, help="Seconds to spend on trying files; inf tries all.")
@options.as_json
def check(
    dataset: str, cache: Path, name: str, raw: tuple[str, ...], recipe: str | None, as_json: bool, **flags: Any
) -> None:
    """Before any compute: what was found, what is missing, and the disk and time to expect."""
    from posecast.pipeline.inspect.check import check

    result = check(cache, dataset, raw, name=name, **_settings(dataset, recipe, flags))
    options.show(result, as_json, text.checked)
    if result["unreadable"]:
        raise SystemExit(1)


COMMANDS = [
    check,
    _command(None, "Run all stages that are not up to date.", preparation.SETTINGS),
    *(_command(stage, about, kinds) for stage, (about, kinds) in STAGE_HELP.items()),
]
