"""Serves the API on the home's private socket until the core is asked to stop."""

import asyncio
import contextlib
import gc
import io
import logging
import os
import resource
import signal
import socket
import time
from logging.handlers import RotatingFileHandler
from typing import TYPE_CHECKING, Literal

from monkey import __version__
from monkey.agent import files
from monkey.common.home import Home
from monkey.core import home_lock
from monkey.core.app import Core
from monkey.core.daemon import status_file
from monkey.core.store.ballast import Ballast
from monkey.core.store.db.database import Database
from monkey.core.store.db.opening import open_home
from monkey.core.store.errors import Unreachable
from monkey.providers.transport.timeouts import wait_at_most

if TYPE_CHECKING:
    from monkey.core.daemon.front import Front

log = logging.getLogger(__name__)

Ending = Literal["stop", "restart", "ousted"]

_TICK = 0.5
_TICKS_TO_A_POLL = 4
_TICKS_TO_UPKEEP = 20


class _PrivateLog(RotatingFileHandler):
    def _open(self) -> io.TextIOWrapper:
        stream = super()._open()
        os.fchmod(stream.fileno(), 0o600)
        return stream


def serve(home: Home, *, on_network: bool) -> Ending:
    handler = _PrivateLog(home.log, maxBytes=10 << 20, backupCount=3, errors="backslashreplace")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.raiseExceptions = False
    # Each host takes a few descriptors, and macOS starts a process with 256.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192 if hard < 0 else min(hard, 8192)), hard))
    Ballast(home.ballast).make_room()  # even opening the database takes some
    db = Database(open_home(home, on_network=on_network))
    ending = asyncio.run(_serve(home, db, on_network))
    db.close()
    return ending


async def _serve(home: Home, db: Database, on_network: bool) -> Ending:
    core = Core(home, db)
    await core.open()
    await asyncio.sleep(0.001)  # the agents get going, and start up while the rest is imported
    from monkey.core.api.http.server import create_server
    from monkey.core.daemon.front import Front

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, core.shutdown.set)
    path = home.socket()
    files.remove(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o600)
    listener.listen(1024)
    front = Front(core)
    await front.listener.keep_up()
    server = create_server(front)
    serving = asyncio.create_task(server.serve([listener]))
    _say_ready()
    log.info("core %s started, as process %d", __version__, os.getpid())
    asyncio.get_running_loop().call_later(0.1, core.ballast.restore)  # once the first job is on its way
    gc.freeze()
    gc.set_threshold(20_000)  # a large sweep is many small objects, and none is garbage
    gc.enable()
    resuming = asyncio.create_task(front.dashboard.resume())
    await _tick(core, front, path, on_network)
    ending: Ending = "restart" if core.shutdown.restarts else "stop" if core.shutdown.is_set() else "ousted"
    server.should_exit = True
    resuming.cancel()
    await asyncio.gather(serving, front.close())
    await core.close()
    with contextlib.suppress(Unreachable):
        status_file.write(core.store, core.registry, core.home, core.job_views, running=False)
    log.info("core stopped")
    return ending


def _say_ready() -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, b"ready\n")
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)


async def _tick(core: Core, front: "Front", socket_path: str, on_network: bool) -> None:
    """The little that no event announces. Returns when the core should stop."""
    inode, ticks, outdated = os.stat(socket_path).st_ino, 0, True

    next_status = 0.0

    def note_change(*_: object) -> None:
        nonlocal outdated
        outdated = True

    core.store.job_changed.subscribe(note_change)
    while not core.shutdown.is_set():
        await wait_at_most(_TICK, core.shutdown)
        # If the home or a cleaner of /tmp took the socket, no client can find this core; the next starts another.
        if not (core.store.history.is_ours() and os.path.exists(socket_path) and os.stat(socket_path).st_ino == inode):
            return
        ticks += 1
        try:
            core.registry.reload()
            if ticks % _TICKS_TO_UPKEEP == 0:
                await front.listener.keep_up()
            if ticks % _TICKS_TO_A_POLL == 0:
                if on_network and home_lock.is_asked_to_stop(core.home):
                    core.shutdown.set()
                core.poll()
                outdated = outdated or bool(core.store.active)
            if outdated and time.monotonic() >= next_status:
                outdated, began = False, time.thread_time()
                status_file.write(core.store, core.registry, core.home, core.job_views)
                next_status = time.monotonic() + 50 * (time.thread_time() - began)  # at most 2% of the core's time
        except Unreachable:
            pass  # the store and every client say so
        except Exception:
            log.exception("housekeeping failed")
    files.remove(socket_path)
