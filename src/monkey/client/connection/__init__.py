"""Reaches the core, and starts, replaces or stops its process."""
