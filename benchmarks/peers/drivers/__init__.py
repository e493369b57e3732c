"""A driver runs inside a box, in its contender's own Python, and so may import only that and the standard library.

Its `measure` starts the servers, fills in `Results`, and leaves the servers running to be measured at rest.
"""
