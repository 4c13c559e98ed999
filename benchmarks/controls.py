"""The `controls-demo` recipe on the demo's people, and on the same people with a chair that tells nothing."""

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
        sweep = [
            "sweep",
            "controls-demo",
            *as_flags({"raw": folder / "downloads", "cache": folder, "out": folder / "runs"}),
        ]
        subprocess.run([*POSECAST, *sweep], check=True, stderr=subprocess.DEVNULL)
        subprocess.run([*POSECAST, "report", folder / "runs", "--out", folder / "report"], check=True)


if __name__ == "__main__":
    main()
