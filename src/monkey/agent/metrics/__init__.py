"""Gathers a job's metrics, from every source, into one stream that the core reads."""
