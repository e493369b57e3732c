"""Sites where an engine, Slurm or Kubernetes, starts the runners: on any of its nodes, and again after a loss."""
