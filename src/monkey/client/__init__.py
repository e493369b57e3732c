"""Talks to the core, and takes the snapshots that it is given."""
