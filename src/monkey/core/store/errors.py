"""What the store raises."""

from monkey.common.errors import MonkeyError, UsageError
from monkey.providers.contract import Trouble


class NotFound(UsageError):
    """The user has named a job, a sweep or a file that does not exist."""


class Unwritable(MonkeyError):
    """A change could not be made durable, as on a full disk."""


class Unreachable(Trouble):
    """The database's server is away. As a `Trouble`, it delays a job and never fails one."""
