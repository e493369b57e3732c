"""Works on machines over the user's own ssh, for `monkey ssh`, `exec` and `cp`."""
