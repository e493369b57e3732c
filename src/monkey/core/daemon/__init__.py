"""The core as a process: its lock, its sockets and its signals."""
