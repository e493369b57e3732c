"""Small things that both the client and the core use: errors, the home's paths, units and tables.

Nothing here imports either side. `errors.py` has the two exceptions whose messages users read.
"""
