"""Training data: the windows to learn from, their batches and their augmentation."""
