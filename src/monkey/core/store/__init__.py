"""The only SQL, and the only way to change a job or a sweep.

Other parts use `JobStore`, ask `History` about many jobs at once, and get values back. Only the wiring and the backups
open a database themselves. `errors.py` has what is raised when it cannot be written or reached.
"""
