"""Terminals in a running job: the one that its command may have, and those of the processes that enter it.

The runner holds each pseudo-terminal, and keeps a copy of its screen. Viewers come and go over streams, and the command
never waits for them. `frames.py` has what they and the runner say to each other.
"""
