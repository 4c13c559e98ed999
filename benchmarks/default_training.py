"""The whole `posecast train ntu` command on the NTU sample, beside another installation and beside a busy core."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from measure import POSECAST, command

BUSY_EPOCHS = 3


def row(title: str, posecast: list[str], cache: Path, *flags: object) -> None:
    with tempfile.TemporaryDirectory() as run:
        began = time.perf_counter()
        command(*posecast, "train", "ntu", "--cache", cache, "--out", run, "--device", "cpu", *flags)
        seconds = time.perf_counter() - began
        history = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    print(f"| {title} | {seconds:.1f} | {min(history, key=lambda row: row['val_loss'])['val_mpjpe']:.1f} |", flush=True)


@click.command()
@click.option("--other", help="The command of another installation, such as old/.venv/bin/posecast.")
def main(other: str | None) -> None:
    raw = Path(os.environ["POSECAST_SAMPLES"], "ntu")
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        print("| Training | Seconds | Validation error, mm |")
        if other:
            command(*shlex.split(other), "prepare", "ntu", "--raw", raw, "--cache", theirs, "--no-images")
            row("The other installation", shlex.split(other), Path(theirs))
        command(*POSECAST, "prepare", "ntu", "--raw", raw, "--cache", cache := Path(ours), "--no-images")
        row("From scratch", POSECAST, cache)
        row("--init pretrained", POSECAST, cache, "--init", "pretrained")
        row("--init pretrained --epochs 1", POSECAST, cache, "--init", "pretrained", "--epochs", 1)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                row(f"{BUSY_EPOCHS} epochs beside a busy core", POSECAST, cache, "--epochs", BUSY_EPOCHS)
                row("The same on one thread", ["env", "OMP_NUM_THREADS=1", *POSECAST], cache, "--epochs", BUSY_EPOCHS)
            finally:
                busy.kill()


if __name__ == "__main__":
    main()
