"""The database: the truth about what was asked for, and the history of what came of it."""
