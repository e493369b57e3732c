"""Being right on a file system that other nodes share, and asking little of it."""
