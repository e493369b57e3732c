"""Checkpointing jobs on three real SSH hosts, while everything around them is killed. `make chaos` runs it."""
