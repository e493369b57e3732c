"""Reads what jobs have produced, and builds the views that users see of jobs, sweeps and machines.

The API, the dashboard and notices all use it, so they agree. What only an unreachable site has raises Trouble.
"""
