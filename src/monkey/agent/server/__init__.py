"""Serves a site to the core. It keeps no state of its own, so killing it loses nothing.

The core starts `main` over ssh or as a child, and asks what `providers.transport.requests` lists. A request that fails
gets an error as its reply, and the agent serves on.
"""
