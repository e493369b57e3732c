"""The commands under Run in `monkey --help`."""
