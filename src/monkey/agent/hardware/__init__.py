"""What a machine has, and who is using it."""
