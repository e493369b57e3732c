"""What a user can say of a sweep: its parameters, its goal and its command."""
