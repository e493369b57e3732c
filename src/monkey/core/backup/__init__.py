"""Moving, backing up and restoring a home. Each runs in a process of its own, and never in the core."""
