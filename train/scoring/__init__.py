"""Errors, test protocols, the radius and significance."""
