"""The user's side of Monkey: it takes snapshots of a project, talks to the core, and brings results home.

The commands and the Python API are both built on it. It reaches the core only over HTTP. It raises UsageError for a
wrong request and MonkeyError for any other failure, and it imports little and late, since every submit waits for it.
"""
