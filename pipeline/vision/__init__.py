"""Decoding, cropping and the image networks."""

import os

# Both libraries report usage unless told otherwise before they are first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
