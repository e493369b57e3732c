"""Carries the agent to a machine, and requests and files to and from it."""
