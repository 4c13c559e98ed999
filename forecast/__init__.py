"""A trained run or the pretrained weights at work: forecasts from arrays, from a live tracker and from a file."""

from .forecaster import Forecaster
from .predictor import Forecast
from .stream import Stream

__all__ = ["Forecast", "Forecaster", "Stream"]
