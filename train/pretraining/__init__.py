"""Training the shipped weights from CMU motion. `make pretrained` runs this package."""
