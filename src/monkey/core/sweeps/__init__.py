"""Many jobs as one object."""
