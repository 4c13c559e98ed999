"""The errors that posecast raises on purpose. Each message names the cause and the remedy."""


class PosecastError(Exception):
    """A job that cannot be done as asked."""


class SettingsError(PosecastError, ValueError):
    """A setting with a wrong name, type or value."""


class DamagedShardError(PosecastError):
    """A shard whose bytes are not those that were written."""


class InputError(PosecastError, ValueError):
    """Poses or an image that a forecaster cannot take."""
