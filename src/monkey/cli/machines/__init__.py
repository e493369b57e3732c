"""These commands add providers, make and delete cloud machines, and run things on machines by hand."""
