"""Measures a run, for Monkey's metrics and for Prometheus."""
