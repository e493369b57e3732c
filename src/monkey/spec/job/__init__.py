"""A job as values: its options (`options.py`), its job.yml (`job_file.py`), and what the core stores (`submission.py`).

The client reads and merges the first two, and posts the third. A wrong value is refused before anything is stored.
"""
