"""Raw files to shards. `preparation.prepare` is the way in."""
