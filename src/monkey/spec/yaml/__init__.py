"""Reads a YAML file as values that know their line, so that a mistake can be shown where it is."""
