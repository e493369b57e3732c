"""Finds and freezes the local code that a job can import from outside its project."""
