"""A module for each page: it gathers what a template shows."""
