"""The commands under Keep house in `monkey --help`."""
