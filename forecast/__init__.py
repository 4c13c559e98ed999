"""A trained run at work: live forecasts, forecasts from a file, and ONNX."""

from .forecaster import Forecast, Forecaster
from .stream import Stream

__all__ = ["Forecast", "Forecaster", "Stream"]
