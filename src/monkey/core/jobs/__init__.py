"""What a job is and how its state may change. It does no I/O."""
