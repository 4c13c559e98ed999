"""Runs side by side: one HTML page, and its figures and tables as files for a paper."""
