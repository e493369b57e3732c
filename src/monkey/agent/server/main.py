"""The agent: serves one site to the core over stdin and stdout, and keeps nothing that is not in the site.

The core opens one `control` connection, which has a single thread so that it can fork runners safely, and `bulk`
connections, each a process of its own, for files.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import select
import signal
import sys
import time
import traceback
from typing import IO, Any, Callable, NamedTuple

from .. import files, wire
from ..caches import downloads
from ..filesystems import file_system, netfs
from ..filesystems.news import News
from ..hardware import machine
from ..runner import runtime
from ..runner.forks import detach
from ..site.layout import Site
from ..storage import transfer
from ..storage.manifest import BadManifest
from ..wire import Channel
from . import browse, slow_requests
from .launches import Launches
from .own_files import OwnFiles

_TIMEOUT = 120.0
_RESTORE_EVERY = 300.0  # for jobs that wait in an engine's queue


class _Request(NamedTuple):
    id: int
    op: str
    arguments: dict[str, Any]


def main(path: str, role: str) -> None:
    """`role` is `bulk`, `control`, or `home` for the control connection on the core's own machine."""
    site = Site(path, is_remote=role != "home")
    site.create()
    channel = Channel(open(0, "rb", closefd=False), open(1, "wb", buffering=files.CHUNK, closefd=False))  # noqa: SIM115
    with contextlib.suppress(ConnectionError):
        channel.send(protocol=wire.VERSION)
        if role == "bulk":
            _serve_bulk(site, channel)
        else:
            _Control(site, channel.writer, sole_host=role == "home").serve()
    os._exit(0)


def _explain(error: Exception) -> str:
    if files.is_out_of_space(error):
        return f"the disk of {os.uname().nodename} is full; free some space there (`monkey gc` may)"
    if isinstance(error, files.Busy):
        return f"{os.uname().nodename} is freeing disk space"
    if not isinstance(error, (wire.Refused, BadManifest, OSError)):
        traceback.print_exc()
    return str(error) or repr(error)


def _code_of(error: Exception) -> str:
    return wire.DISK_FULL if files.is_out_of_space(error) else ""


def _answer(request: _Request, serve: Callable[..., object]) -> bytes:
    try:
        return wire.pack({"id": request.id, "result": serve(**request.arguments)})
    except Exception as error:
        return wire.pack({"id": request.id, "error": _explain(error), "code": _code_of(error)})


def _serve_bulk(site: Site, channel: Channel) -> None:
    channel.die_after_silence()
    while True:
        request = channel.receive()
        if request["op"] == "relay":  # for good
            from ..streams import relay  # The other roles start sooner without it.

            signal.alarm(0)
            relay.main(site.path, request["role"])
        try:
            if request["op"] == "fetch":
                store = site.store_for(request["job"])
                transfer.fetch(store, channel, request["roots"], [site.store] if request["job"] else [], verifies=True)
            elif request["op"] == "offer_checkpoint":
                checkpoints = site.checkpoints(request["job"])
                with checkpoints.store.lock():
                    channel.send(root=checkpoints.held_by(request["launch"])[-1]["digest"])
                    transfer.offer(checkpoints.store, channel)
            elif request["op"] == "offer":
                transfer.offer(site.store_for(request["job"]), channel, is_kept=request.get("is_kept", False))
            else:
                if request["op"] == "read_output":
                    path = browse.locate(site, request["source"], request["path"])
                else:
                    path = site.launch(request["launch"]).stream_path(*request["stream"])
                size = netfs.size_of(path, request["end"])
                with open(path, "rb") as file:
                    start = file.seek(request["start"])
                    channel.send_file(file, max(0, min(request["end"], size) - start))
                channel.writer.flush()
        except ConnectionError:
            raise
        except Exception as error:
            # The core may be in mid-stream, so it reads this on stderr once the connection has closed.
            print("", _code_of(error), _explain(error), sep="\n", file=sys.stderr, flush=True)
            return


class _Control:
    """Answers the core's requests, and tells it which launches have news. A request that fails gets an error reply."""

    def __init__(self, site: Site, output: IO[bytes], *, sole_host: bool) -> None:
        self.site = site
        self.output = output
        self.received = b""
        self.heeds_news_until = 0.0
        self.news = News(site)
        self.workers: dict[int, tuple[int, bytearray]] = {}  # pipe: the request's id and the answer so far
        self.launches = Launches(site, sole_host)
        self.own_files = OwnFiles(site)
        self.restored_at = time.monotonic()
        self.timeout = None if sole_host else _TIMEOUT
        disk = file_system.describe(site)
        self.requests: dict[str, Callable[..., object]] = {
            "describe": lambda: {**machine.describe(site), "file_system": disk},
            "start": self.launches.start,
            "observe": self.launches.observe,
            "tell": self.launches.tell,
            "stop": self.launches.stop,
            "release": self.launches.release,
            "keep_links": lambda version, links: downloads.keep_links(site, version, links),
            "sizes": lambda name, attempt, rank: site.launch(name).stream_sizes(attempt, rank),
        }
        files.linux_libc()  # both once here, not in every runner
        runtime.hardware()
        gc.freeze()  # or each runner's collector would make it copy all of this memory

    def serve(self) -> None:
        """Serve until the core hangs up, or has been silent so long that the link must have been cut."""
        fifo = self._make_news_fifo()
        signals, sink = os.pipe()
        os.set_blocking(sink, False)
        signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        heard, limit = time.monotonic(), self.timeout
        while limit is None or time.monotonic() - heard < limit:
            has_engine = time.monotonic() < self.heeds_news_until
            timeout = self.news.seconds_to_next_look() if has_engine else limit
            ready = select.select([0, fifo, signals, *self.workers], [], [], timeout)[0]
            news = set(self.news.take() if has_engine else ())
            if fifo in ready:
                news.update(os.read(fifo, 1 << 16).decode(errors="replace").split())
            if signals in ready:
                os.read(signals, 4096)
                news.update(self._reap())
            if news:
                self.output.write(wire.pack({"news": sorted(news)}))
            for pipe in set(ready) & set(self.workers):
                self._hear_worker(pipe)
            if 0 in ready:
                heard = time.monotonic()
                self._hear_core()
            self.output.flush()

    def _make_news_fifo(self) -> int:
        """A new FIFO each time: an agent left over from a cut link must not hear it instead."""
        draft = f"{self.site.news_fifo}.{os.getpid()}"
        try:
            files.remove(draft)
            os.mkfifo(draft, 0o600)
            descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
            os.replace(draft, self.site.news_fifo)
        except OSError:  # a file system without FIFOs: the core's poll remains
            return os.pipe()[0]
        return descriptor

    def _reap(self) -> list[str]:
        """The launches whose runners have died. One that ended in good order has said so already."""
        died = []
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                launch = self.launches.forks.launches.pop(reaped[0], None)
                if launch and (reaped[1] or not os.path.exists(self.site.news_fifo)):
                    died.append(launch)
        return died

    def _hear_core(self) -> None:
        data = os.read(0, 1 << 16)
        if not data:
            raise wire.Broken("the core hung up")
        self.received += data
        start = wire.HEADER.size
        while len(self.received) >= start and len(self.received) >= (
            end := start + wire.frame_size(self.received[:start])
        ):
            frame, self.received = self.received[start:end], self.received[end:]
            self._serve(_Request(**wire.unpack(frame)))

    def _serve(self, request: _Request) -> None:
        what = request.arguments["ask"] if request.op == "engine" else request.op
        if request.op == "engine":  # the core asks about each open launch more often than this
            self.heeds_news_until = time.monotonic() + 150
            slow_requests.engine_requests()  # once here, not in every child
        if what in ("stop", "stage", "conclude"):
            self.news.expect()
        if what in ("start", "stage") or time.monotonic() - self.restored_at > _RESTORE_EVERY:
            self.own_files.restore()
            self.restored_at = time.monotonic()
        if request.op in slow_requests.REQUESTS:
            self._fork_worker(request)
        else:
            self.output.write(_answer(request, self.requests[request.op]))
            self.output.flush()

    def _fork_worker(self, request: _Request) -> None:
        reader, writer = os.pipe()
        if os.fork() == 0:
            try:
                detach(keep=writer)
                with open(writer, "wb") as pipe:
                    pipe.write(_answer(request, functools.partial(slow_requests.REQUESTS[request.op], self.site)))
            finally:
                os._exit(0)
        os.close(writer)
        self.workers[reader] = (request.id, bytearray())

    def _hear_worker(self, pipe: int) -> None:
        number, answer = self.workers[pipe]
        if chunk := os.read(pipe, 1 << 16):
            answer += chunk
            return
        del self.workers[pipe]
        os.close(pipe)
        self.output.write(bytes(answer) or wire.pack({"id": number, "error": "the agent's worker was killed"}))
