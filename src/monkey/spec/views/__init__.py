"""The shapes of the JSON that the core sends, as types that both sides are checked against.

The core builds these, and the client, the commands and the dashboard read them. They are plain dictionaries at run
time, and the client imports them only for the type checker, so they add nothing to the start of a command. Most are
printed as they are by `--json`, so a key may be added but never renamed or dropped.

Moments are ISO 8601 text, durations are seconds, sizes are bytes, and amounts of money are dollars.
"""
