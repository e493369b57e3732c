"""The core as a process: its log, its socket and its signals.

It alone holds the `Core`, and gives its parts to the routes. It stops if its socket or its database is taken away, and
the next command starts another.
"""
