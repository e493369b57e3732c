"""The commands under Compare in `monkey --help`."""
