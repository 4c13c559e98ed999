"""The files of a run folder: tensors, checkpoints, provenance, ONNX graphs and earlier formats."""
