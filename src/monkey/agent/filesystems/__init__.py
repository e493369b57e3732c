"""The rest of the agent uses this to be right on a file system that other nodes share, and to ask little of it."""
