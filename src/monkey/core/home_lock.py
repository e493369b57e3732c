"""One core to a home, on one host at a time.

`flock` keeps out a second core of this host. Between hosts that share the home it may not, so there the record is
the claim: it is created exclusively, and removed by a core that stops cleanly.
"""

import contextlib
import os
import socket

from monkey import __version__
from monkey.agent import files
from monkey.agent.filesystems import netfs
from monkey.agent.filesystems.mounts import is_on_network
from monkey.common.build import Build
from monkey.common.errors import MonkeyError
from monkey.common.home import Home

BUILD = Build.on_disk()  # Taken before the rest is imported, so that an upgrade meanwhile shows as one.


def occupy(home: Home, held: contextlib.ExitStack) -> bool:
    """Become the home's core for as long as `held` lasts. Returns whether the home is on a network file system."""
    on_network, host = is_on_network(home.path), socket.gethostname()
    # On a local disk another name is this machine renamed, as laptops and containers often are.
    if on_network and netfs.refresh(home.core_record):
        _refuse_unless_ours(home, host)
    try:
        held.enter_context(files.locked(home.core_lock, timeout=10))  # one that is stopping needs a moment
    except files.Busy:
        raise MonkeyError(f"Another core holds {home.path} and does not answer. `monkey core stop` ends it.") from None
    if on_network:
        _claim(home, host)
    held.callback(files.remove, home.core_record)  # Its absence also tells a command to start a core early.
    with contextlib.suppress(OSError):  # a full disk is a reason to start, not to stay away
        record = {"v": 1, "host": host, "pid": os.getpid(), "version": __version__, "build": BUILD._asdict()}
        files.write_json(home.core_record, record, durable=on_network)
    return on_network


def is_asked_to_stop(home: Home) -> bool:
    """By a command on another host. A listing is not answered from a cache."""
    return os.path.basename(home.stop_request) in os.listdir(home.path)


def _claim(home: Home, host: str) -> None:
    try:
        os.close(os.open(home.core_record, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        _refuse_unless_ours(home, host)
    except OSError as error:
        if not files.is_out_of_space(error):
            raise
    for name in os.listdir(home.path):  # What the last host wrote may be newer than this one's cache of it.
        netfs.refresh(home.join(name))
    files.remove(home.stop_request)


def _refuse_unless_ours(home: Home, host: str) -> None:
    if (theirs := (files.read_json(home.core_record) or {}).get("host")) == host:
        return
    there = f"use it from here with MONKEY_CORE=ssh://{theirs}" if theirs else "use Monkey there"
    raise MonkeyError(
        f"The core of {home.path} lives on {theirs or 'another machine'}, and this is {host}. Run `monkey core stop` "
        f"and try again to bring it here, or {there}."
    )
