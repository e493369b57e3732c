"""The Python API: `monkey.run`, `monkey.sweep` and the objects that they return.

Users reach these through `monkey`. A wrong request raises UsageError, and any other failure MonkeyError.
"""
