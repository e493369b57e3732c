"""Ports on this machine's loopback address that lead elsewhere: to a job's servers, or to a remote core's dashboard."""
