"""Shards to a trained run: the models, the loop and the scores."""
