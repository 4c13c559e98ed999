"""Synthetic downloads in the real formats, for the demo, the tests and the benchmarks."""
