"""The Python API: `monkey.run`, `monkey.sweep` and the objects that they return."""
