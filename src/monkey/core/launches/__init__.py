"""Drives providers towards what the store intends."""
