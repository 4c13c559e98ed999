"""How a run uses its machine: the optimiser step, processes, time limits and memory."""
