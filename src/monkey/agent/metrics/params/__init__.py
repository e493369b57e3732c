"""The parameters that a job declares, in its files or by a call."""
