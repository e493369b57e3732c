"""The commands under Steer in `monkey --help`."""
