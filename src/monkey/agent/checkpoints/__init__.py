"""Keeps what a job writes from one attempt to the next, and never half a save.

The runner's `Checkpointer` has a `Watcher` follow the job's folder, and commits it whenever a save is over. The next
attempt's workspace restores that. A checkpoint that fails is reported and tried again; the last one stays meanwhile.
"""
