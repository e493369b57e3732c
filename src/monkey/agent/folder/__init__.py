"""This package fills the folder that a command runs in, and tells its results from what it was given.

The runner uses it through `workspace.Workspace`.
"""
