"""Stages, runs and sweeps as Slurm job arrays. Each task calls the command that a user would, with `--part`."""
