"""The user's files: which of them a job gets, and their snapshots."""
