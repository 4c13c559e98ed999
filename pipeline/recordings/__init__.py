"""This package turns a user's files and clips.toml into poses: it settles joints, time, units and axes."""
