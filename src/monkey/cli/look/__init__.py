"""These commands show jobs, sweeps and machines, and fetch logs and outputs. None changes a job."""
