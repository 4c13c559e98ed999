"""What Windows lacks is taken away. Windows itself is untested."""

import subprocess
import sys

import made

SCRIPT = """
import os, signal, sys

for module in ("fcntl", "resource"):
    sys.modules[module] = None
del signal.SIGUSR1

from posecast.cache import Windows
from posecast.cli import main
from posecast.forecast import Forecaster

main("prepare clips --raw raw".split(), standalone_mode=False)
main("train clips --out run --init none --steps 1".split(), standalone_mode=False)
model = Forecaster.load("run")
print(model.predict(Windows("shards", "clips", observed=model.observed)[0]["observed"]).shape)
"""


def test_prepare_train_and_forecast_need_no_fcntl_resource_or_sigusr1(raw):
    files = {f"s{n}_a.csv": made.csv_text(made.walk(90, n)) for n in (1, 2, 3)}
    made.write(raw, files | {"clips.toml": made.toml(skeleton="kinect", units="m", fps=30)})
    result = subprocess.run([sys.executable, "-c", SCRIPT], cwd=raw.parent, capture_output=True, text=True)
    assert result.stdout.endswith("(30, 22, 3)\n"), result.stderr
