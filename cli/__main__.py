"""`python -m posecast.cli`, as batch scripts and torchrun start it."""

from . import main

main(prog_name="posecast")
