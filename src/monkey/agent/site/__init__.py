"""A site is a folder on a machine. The core leaves orders in it, and runners answer with records."""
