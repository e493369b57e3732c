"""This package is all that is shipped to machines. It uses Python 3.8, the standard library and relative imports.

`server` answers the core, and `runner` supervises one member. They speak through the files that `site` describes, so
either may be killed without losing a job.
"""
