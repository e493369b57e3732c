"""Reaches the core, here or on another machine, and starts, replaces or stops its process.

All else in the client uses `Client`. A request is sent again if the core dies on it, and a core that stays silent
raises `Frozen` in the end, so no command waits for ever.
"""
