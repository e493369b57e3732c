"""What a job is, and how its state may change.

Every other part of the core uses these values. They are pure: a request that a job's state does not allow raises
MonkeyError, and a move that the lifecycle does not list raises `IllegalMove`, each with the job unchanged.
"""
