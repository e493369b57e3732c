"""The folder that a command runs in: what is put there, and what counts as its results."""
