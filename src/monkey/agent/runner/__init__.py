"""A runner is the process that supervises one member, from its start to its results. Start at `runner.Runner`."""
