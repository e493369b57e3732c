"""Reads what jobs have produced: logs, curves, outputs and comparisons."""
