"""Writes the first job.yml, and adds providers to providers.yml."""
