"""Raw files where they lie, in folders and archives."""
