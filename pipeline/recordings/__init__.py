"""From a user's files and clips.toml to poses: joints, time, units and axes are handled here, for every format."""
