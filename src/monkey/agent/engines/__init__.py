"""Sites where an engine, Slurm or Kubernetes, starts the runners: on any of its nodes, and again after a loss.

On the login node or in a gateway pod, `requests` takes orders and `submitter` calls sbatch. On a compute node,
`allocation` or `pod` is the runner. A launch whose runner cannot record its end gets one from `verdicts`.
"""
