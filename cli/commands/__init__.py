"""The click commands, grouped by task."""
