"""The driver is the process that calls `fit`. It owns every object, so that none dies with a server."""
