"""Stages, runs and sweeps as Slurm jobs. Each task calls the command that a user would, with `--part`."""
