"""The CUDA tests and benchmarks in under 8 minutes, the most important first. See docs/benchmarks.md.

It fetches nothing, and posecast need not be installed. Each step's output goes to a log in OUT as it is printed, each
timed row to OUT/rows.jsonl, and each step's outcome to OUT/summary.txt.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 460
DEFAULT_MODEL = "joint mixer"
DESCRIBE = """
import torch
from posecast.core.devices import choose_device
print(torch.cuda.get_device_name(choose_device("cuda")), "with torch", torch.__version__)
"""


def steps(out: Path) -> dict[str, tuple[int, list[str]]]:
    """Return each step's most seconds, and its arguments to Python."""
    tests = ["-m", "pytest", "-v", "-p", "no:cacheprovider", "-m", "cuda"]
    bench = ["benchmarks/run.py", "--device", "cuda", "--json", str(out / "rows.jsonl")]
    return {
        "device": (30, ["-c", DESCRIBE]),
        "training-tests": (110, [*tests, "tests/train"]),
        "default-model": (80, [*bench, "training", "--only", DEFAULT_MODEL]),
        "features-tests": (40, [*tests, "tests/pipeline/vision"]),
        "features": (100, [*bench, "images"]),
        "papers-models": (TOTAL_SECONDS, [*bench, "training", "--skip", DEFAULT_MODEL]),
    }


def run(arguments: list[str], log: Path, seconds: float, env: dict[str, str]) -> str:
    with log.open("w") as file:
        words = [sys.executable, "-u", *arguments]
        process = subprocess.Popen(words, cwd=ROOT, env=env, stdout=file, stderr=file, start_new_session=True)
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="The folder for the results.")
    parser.add_argument("--wheels", type=Path, help="A folder of wheels that this machine lacks, for this run only.")
    given, deadline = parser.parse_args(), time.monotonic() + TOTAL_SECONDS
    (out := given.out.resolve()).mkdir(parents=True, exist_ok=True)
    (out / "rows.jsonl").write_text("")
    outcomes = []
    with tempfile.TemporaryDirectory() as packages, (out / "summary.txt").open("w") as summary:
        if wheels := sorted(given.wheels.glob("*.whl")) if given.wheels else []:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
            subprocess.run([*pip, "--target", packages, *wheels], check=True)
        Path(packages, "posecast").symlink_to(ROOT)
        path = os.pathsep.join(filter(None, [packages, os.environ.get("PYTHONPATH")]))
        env = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}
        for name, (seconds, arguments) in steps(out).items():
            began, log = time.monotonic(), out / f"{name}.log"
            outcomes.append(run(arguments, log, max(min(seconds, deadline - began), 0), env))
            for file in (summary, sys.stdout):
                print(f"{name}: {outcomes[-1]} after {time.monotonic() - began:.0f} s", file=file, flush=True)
            if name == "device" and outcomes[-1] == "failed":
                sys.exit(log.read_text().splitlines()[-1])
    sys.exit("failed" in outcomes)


if __name__ == "__main__":
    main()
