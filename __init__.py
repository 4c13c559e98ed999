"""posecast forecasts how a person will move: raw recordings to HDF5 shards to trained models to live forecasts."""

__version__ = "0.5.0"
