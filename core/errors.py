"""The errors that posecast raises on purpose. Each message names the cause and the remedy."""


class PosecastError(Exception):
    """The base of posecast's errors: a command or call cannot be carried out as asked."""


class SettingsError(PosecastError, ValueError):
    """A setting with a wrong name, type or value."""


class DamagedShardError(PosecastError):
    """A shard whose bytes are not those that were written."""


class InputError(PosecastError, ValueError):
    """A forecaster was given poses or an image that it cannot use."""
