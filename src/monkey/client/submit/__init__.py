"""From a command and its options to a job that the core has accepted."""
