"""The recorder finds here the parameters that a job declares, in its files or by a call, and leaves out secrets."""
