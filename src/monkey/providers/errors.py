"""The faults that a provider reports to the core."""


class Trouble(Exception):
    """A site could not do it this time. The message is the user's to read, and the core tries again."""


class Unreachable(Trouble):
    """No answer came, so what was asked may or may not have happened."""


class NotSent(Unreachable):
    """The site could not be reached, and certainly did not act on this request."""


class NoRoom(Trouble):
    """The site's disk filled up as it was sent an order's files, so it has not taken the order."""


class Postponed(Trouble):
    """The engine will not take the launch yet, so the job counts as queued."""


class DiskFull(Trouble):
    """The site's disk had no room for what was asked."""
