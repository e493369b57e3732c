"""Reads and edits providers.yml, and the other files that describe machines."""
