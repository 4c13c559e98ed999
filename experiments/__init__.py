"""Comparing runs: sweeps over seeds, and reports."""
