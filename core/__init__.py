"""What every other folder needs: errors, settings, safe file writes and hashes."""
