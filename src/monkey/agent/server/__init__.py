"""Serves a site to the core. It keeps no state of its own, so killing it loses nothing."""
