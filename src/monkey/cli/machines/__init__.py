"""The commands under Machines in `monkey --help`."""
