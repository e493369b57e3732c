"""Drives providers towards what the store intends.

The reconciler gives each open launch a controller, which starts, stops, collects and releases it through the provider
that the registry names. Every step can be repeated, so a failure or a new core only means that it is tried again.
"""
