"""These commands submit jobs, sweeps and studies, and set a project up for them."""
