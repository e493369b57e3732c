"""The process that runs a training: it owns every object, so that none dies with a server."""
