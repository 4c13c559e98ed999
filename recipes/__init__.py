"""Recipes: TOML files of settings, and the built-in ones."""
