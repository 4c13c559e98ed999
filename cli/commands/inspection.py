"""`status`, `explain`, `preview` and `clean`."""

from pathlib import Path

import click

from posecast.cache import clean as cleaning
from posecast.cache import status as accounting
from posecast.cache.manifest import Manifest
from posecast.cli import options, text
from posecast.cli.slurm.ledger import Ledger
from posecast.pipeline.inspect import explain as explaining


@click.command(epilog="Example: posecast status ntu --verify")
@options.preparation
@click.option("--verify", is_flag=True, help="Check every stored byte; the next `prepare` rebuilds what is damaged.")
@options.as_json
def status(dataset: str, cache: Path, name: str, verify: bool, as_json: bool) -> None:
    """Show progress, also of Slurm jobs, and account for every clip and window."""
    manifest = Manifest.open(cache, dataset, name)
    result = accounting.status(manifest, verify=verify) | {"jobs": Ledger(manifest).tasks()}
    options.show(result, as_json, text.status)
    if verify and result["damaged_shards"]:
        raise SystemExit(1)


@click.command(epilog="Example: posecast explain ntu S001C001P001R001A043")
@options.preparation
@click.argument("clip")
@options.as_json
def explain(dataset: str, cache: Path, name: str, clip: str, as_json: bool) -> None:
    """Say why each body and window of a clip was kept or dropped."""
    options.show(explaining.explain(Manifest.open(cache, dataset, name), clip), as_json, text.explained)


@click.command(epilog="Example: posecast preview ntu S001C001P001R001A043 --frame 30")
@options.preparation
@click.argument("clip", required=False)
@click.option("--frame", type=int, help="The frame to show, from 0.  [default: the most unusual]")
@click.option("--count", type=click.IntRange(1, 100), default=12, show_default=True, help="Clips to show without CLIP.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="preview.png",
    show_default=True,
    help="A .png or .jpg file.",
)
def preview(dataset: str, cache: Path, name: str, clip: str | None, frame: int | None, count: int, out: Path) -> None:
    """Draw what the model will see: of CLIP, or of the most unusual clips."""
    from posecast.pipeline.inspect import preview as pictures

    if frame is not None and not clip:
        raise click.UsageError("--frame needs a CLIP")
    manifest = Manifest.open(cache, dataset, name)
    picture = pictures.preview(manifest, clip, frame) if clip else pictures.contact_sheet(manifest, count)
    pictures.save(picture, out)
    click.echo(f"wrote {out}", err=True)


@click.command(epilog="Example: posecast clean ntu --dry-run")
@options.preparation
@click.option("--dry-run", is_flag=True, help="Only list what would be deleted.")
@click.option("--force", is_flag=True, help="Also delete old folders whose replacement is unfinished.")
def clean(dataset: str, cache: Path, name: str, dry_run: bool, force: bool) -> None:
    """Delete stage folders of earlier settings, and the temporary files of dead jobs."""
    leftovers = cleaning.clean(Manifest.open(cache, dataset, name), dry_run=dry_run, force=force)
    for leftover in leftovers:
        verb = "kept" if leftover.spared else "would delete" if dry_run else "deleted"
        why = ": its replacement is unfinished or lacks clips; --force deletes it" if leftover.spared else ""
        click.echo(f"{verb} {leftover.path} ({text.size(leftover.size)}){why}")
    if not leftovers:
        click.echo("nothing to delete")


COMMANDS = [status, explain, preview, clean]
