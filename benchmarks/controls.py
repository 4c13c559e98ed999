"""The gate and the fusion on the demo's people, and on the same people with a chair that tells nothing."""

import subprocess
from pathlib import Path

import click
from measure import POSECAST

from posecast.cli.slurm.arrays import as_flags
from posecast.pipeline.synthetic.downloads import write_downloads


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
def main(out: Path) -> None:
    for name, telling in {"telling": True, "idle": False}.items():
        folder = out / name
        write_downloads(folder / "downloads", telling)
        for recipe in ("controls-demo", "fusion-demo"):
            places = as_flags({"raw": folder / "downloads", "cache": folder, "out": folder / recipe})
            subprocess.run([*POSECAST, "sweep", recipe, *places], check=True, stderr=subprocess.DEVNULL)
            subprocess.run([*POSECAST, "report", folder / recipe, "--out", folder / f"{recipe}-report"], check=True)


if __name__ == "__main__":
    main()
