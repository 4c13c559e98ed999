"""How a run uses its machine: processes, time limits, memory and precision."""
