"""Running posecast in real processes. POSECAST_KILLS=100 gives the long form of the tests that kill them."""

import os
import subprocess
import sys
from pathlib import Path

POSECAST = str(Path(sys.executable).with_name("posecast"))


KILLS = int(os.environ.get("POSECAST_KILLS", 10))


def start(*words):
    return subprocess.Popen([POSECAST, *map(str, words)], stderr=subprocess.PIPE, text=True)


def finish(process):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
