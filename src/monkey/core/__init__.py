"""The coordinator: API, queue, placement and history."""
