"""The tables, their rows and the connections to SQLite and PostgreSQL, for the store and for backups.

Opening a database migrates it, and raises MonkeyError if a newer Monkey wrote it.
"""
