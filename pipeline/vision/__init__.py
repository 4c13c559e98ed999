"""Decoding videos, placing and cutting crops, and the image networks."""
