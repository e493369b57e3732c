"""The commands under Look in `monkey --help`."""
