"""The gate and the fusion on the demo's people, and on the same people with a chair that tells nothing."""

from pathlib import Path

import click

from posecast.experiments import report, sweep
from posecast.pipeline.synthetic import write_downloads


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
def main(out: Path) -> None:
    for name, telling in {"telling": True, "idle": False}.items():
        folder = out / name
        write_downloads(folder / "downloads", telling=telling)
        for recipe in ("controls-demo", "fusion-demo"):
            sweep(recipe, raw=[folder / "downloads"], cache=folder, out=folder / recipe)
            click.echo(report(folder / recipe, folder / f"{recipe}-report"))


if __name__ == "__main__":
    main()
