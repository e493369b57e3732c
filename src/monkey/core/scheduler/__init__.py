"""Decides which job starts where, which machines are to be made for it, and why the others wait.

The job store owns a `SchedulerState`, and calls its `place` with each provider's machines as values. Nothing here
waits, reads a clock or changes a provider, so a round that fails has done nothing and can be run again.
"""
