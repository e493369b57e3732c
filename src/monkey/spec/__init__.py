"""What the client and the core both understand: job options, the files that users write, and the JSON between them.

Nothing here talks to a core or a machine. A mistake in a file raises UsageError with the file's name and the line.
"""
