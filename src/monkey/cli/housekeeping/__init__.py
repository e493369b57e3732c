"""These commands remove old jobs, free the disk, and manage the core with its database and tokens."""
