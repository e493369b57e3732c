"""Carries the agent to a machine, and requests and files to and from it.

Providers and the core use a `Link`, whose typed methods are in `requests`. A link dials again by itself, and meanwhile
its requests raise `Trouble`.
"""
