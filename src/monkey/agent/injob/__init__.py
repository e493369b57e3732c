"""What runs inside a job's own Python, of any version from 3.6. This folder is put on the job's PYTHONPATH."""
