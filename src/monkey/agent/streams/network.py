"""Telling whether a job and a client have the same loopback address."""

import os
import socket

from .. import processes


def network() -> str:
    """The same for any two processes that share one."""
    try:
        return f"{processes.boot_id().partition('+')[0]} {os.readlink('/proc/self/ns/net')}"
    except OSError:
        return socket.gethostname()
