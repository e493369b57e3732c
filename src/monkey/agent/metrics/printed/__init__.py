"""Metrics in a command's ordinary output. These are guesses, so where a number is in doubt it is left out."""
