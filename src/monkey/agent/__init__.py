"""All that is shipped to machines. Python 3.8, the standard library and relative imports only."""
