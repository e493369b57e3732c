"""Connecting to a core's Unix socket, which is its own or one that ssh forwards."""

import socket

from monkey.client.connection.watch import INTERVAL
from monkey.common.errors import MonkeyError


class NotRunning(MonkeyError):
    """No core answers, and the caller did not want one started."""


def dial(path: str) -> socket.socket | None:
    """None if nobody listens there."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(INTERVAL)
    try:
        connection.connect(path)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        raise
    return connection
