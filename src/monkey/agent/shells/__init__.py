"""What the runner of a `monkey shell` does beyond running a command on a terminal.

`Shell` gives the resources back when they are idle. `guests` are the jobs that run on them, and `following` takes the
project's edits into the folder. A fault in any of these leaves the shell itself running.
"""
