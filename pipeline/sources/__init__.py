"""Finding and reading raw files in place, in folders and archives."""
