"""Moving, backing up and restoring a home.

The client runs each in a process of its own, and never in the core. One that fails loses nothing, and can be run again.
"""
