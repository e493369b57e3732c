"""Brings a job's logs, outputs and metrics to the user."""
