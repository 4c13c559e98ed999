"""This package runs inference with a trained run or the pretrained weights, on arrays, live poses and files."""

from .forecaster import Forecaster
from .predictor import Forecast
from .stream import Stream

__all__ = ["Forecast", "Forecaster", "Stream"]
