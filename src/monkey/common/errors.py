"""The errors a user is meant to read. Each message names the cause and the next step."""


class MonkeyError(Exception):
    """Monkey could not do what was asked."""

    exit_status = 1


class UsageError(MonkeyError):
    """The request itself is wrong: a bad option, a bad file, a job that does not exist."""

    exit_status = 2


class Forbidden(MonkeyError):
    """On a shared core, that is for the job's owner or an admin."""
