"""Takes a command and its options to a job or a sweep that the core has accepted. `Submitter` leads the way.

A job exists only once the core has answered, so after an error here nothing has been submitted.
"""
