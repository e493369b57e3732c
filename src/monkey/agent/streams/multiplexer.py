"""Many streams over one connection, since a login or a Slurm step for each would be too slow."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import queue
import select
import socket
import struct
import threading
import time
from collections import deque
from typing import Any, Callable

from .. import wire
from .opening import UNREACHABLE, NoStream, Opened, Request, accepted, refusal

_HEADER = struct.Struct(">BII")  # The kind, the stream, and the size of what follows or of a credit.
_OPEN, _ANSWER, _DATA, _CREDIT, _EOF, _CLOSE, _PING = range(7)
_PIECE = 1 << 18
_SILENCE = 30  # seconds, after which a link counts as cut
_PING_EVERY = 5
_TO_ANSWER = 120.0
_LOST = {"error": "the connection to its machine was lost", "code": UNREACHABLE}


class _Stream:
    def __init__(self, number: int, window: int) -> None:
        self.number = number
        self.end: socket.socket | None = None  # The side that was asked has none until it has answered.
        self.due: deque[memoryview] = deque()  # to the end
        self.credit = window  # How much more may be sent.
        self.delivered = 0  # since the last credit was given
        self.is_read = True
        self.has_traffic = False  # in this second
        self.on_traffic: Callable[[], None] | None = None
        self.last_word: int | None = None  # The other side's EOF or CLOSE, which takes effect once nothing is due.
        self.answers: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()


class Multiplexer:
    """One end of such a connection. One side calls `open`, and the other has a `connect` that serves it.

    A stream has at most `window` bytes under way in each direction, so a reader that stalls holds up no other. The side
    that opened a stream may shut its sending half alone. When the connection fails, all streams are closed.
    """

    def __init__(self, source: int, sink: int, window: int, connect: Callable[[Request], Opened] | None = None) -> None:
        """`source` and `sink` are the connection's descriptors. `connect` may block."""
        self.is_over = False
        self._source, self._sink = source, sink
        self._window = window
        self._connect = connect
        self._streams: dict[int, _Stream] = {}
        self._numbers = itertools.count()
        self._unsent: deque[memoryview] = deque()
        self._unparsed = b""
        self._buffer = memoryview(bytearray(2 * _PIECE))  # A new one for each read would cost more than the copy.
        self._arriving = (0, 0)  # The stream whose data is coming in, and how much more of it.
        self._age = self._silent_for = self._idle_for = 0
        self._calls: deque[Callable[[], None]] = deque()  # from other threads
        self._lock = threading.Lock()
        self._wakeup, self._wakeup_sink = os.pipe()
        for descriptor in (source, sink, self._wakeup_sink):
            os.set_blocking(descriptor, False)

    def open(self, request: Request, end: socket.socket) -> dict[str, Any]:
        """Join a copy of `end` to a new stream, from any thread. It waits for the answer, and raises NoStream."""
        stream = _Stream(next(self._numbers), self._window)
        stream.end = end.dup()
        stream.end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, min(self._window, 4 * _PIECE))
        stream.end.setblocking(False)

        def ask() -> None:
            self._streams[stream.number] = stream
            self._send(_OPEN, stream.number, json.dumps(request).encode())

        if not self._call(ask):
            self._drop(stream)
        try:
            return accepted(stream.answers.get(timeout=_TO_ANSWER))
        except queue.Empty:
            self._call(functools.partial(self._close, stream))
            raise NoStream("its machine gave no answer", UNREACHABLE) from None

    def serve(self, may_leave: Callable[[int], bool] = lambda _: False) -> None:
        """Until the connection ends, or `may_leave` says so, given the seconds for which there has been no stream."""
        next_tick = time.monotonic() + 1
        try:
            with contextlib.suppress(OSError):
                while self._streams or self._unsent or not may_leave(self._idle_for):
                    self._turn(max(0, next_tick - time.monotonic()))
                    if time.monotonic() >= next_tick:
                        next_tick = time.monotonic() + 1
                        self._tick()
        finally:
            with self._lock:
                self.is_over = True
            self._run_calls()
            for stream in list(self._streams.values()):
                self._drop(stream)
            os.close(self._wakeup)
            os.close(self._wakeup_sink)

    def wake(self) -> None:
        """Have `may_leave` asked now."""
        self._call(lambda: None)

    def _call(self, work: Callable[[], None]) -> bool:
        """Have the serving thread do it. False if it is too late."""
        with self._lock:
            if not self.is_over:
                self._calls.append(work)
                with contextlib.suppress(BlockingIOError):
                    os.write(self._wakeup_sink, b"\0")
            return not self.is_over

    def _run_calls(self) -> None:
        while self._calls:
            self._calls.popleft()()

    def _turn(self, timeout: float) -> None:
        wanted = {self._wakeup: select.POLLIN, self._source: select.POLLIN}
        if self._unsent:
            wanted[self._sink] = wanted.get(self._sink, 0) | select.POLLOUT
        ends = {stream.end.fileno(): stream for stream in self._streams.values() if stream.end}
        for descriptor, stream in ends.items():
            # Streams are read only when all is sent, so that each has its turn.
            may_read = stream.is_read and (stream.credit > 0 or stream.last_word == _CLOSE) and not self._unsent
            if events := select.POLLIN * may_read | select.POLLOUT * bool(stream.due):
                wanted[descriptor] = events
        poll = select.poll()
        for each in wanted.items():
            poll.register(*each)
        ready = dict(poll.poll(1000 * timeout))
        for descriptor in ready.keys() & ends.keys():
            if wanted[descriptor] & select.POLLIN:
                self._read(ends[descriptor])
            self._deliver(ends[descriptor])
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
            self._run_calls()
        with contextlib.suppress(BlockingIOError):
            if self._source in ready:
                self._receive(bytes(self._buffer[: os.readv(self._source, [self._buffer])]))
        with contextlib.suppress(BlockingIOError):
            if self._unsent:
                _consume(self._unsent, os.writev(self._sink, list(itertools.islice(self._unsent, 64))))

    def _tick(self) -> None:
        """Seconds are counted, since by the clock this process may itself have been suspended."""
        self._age += 1
        self._silent_for += 1
        self._idle_for = 0 if self._streams else self._idle_for + 1
        if self._silent_for > _SILENCE:
            raise wire.Broken("the other side is silent")
        if not self._age % _PING_EVERY:
            self._send(_PING, 0)
        for stream in list(self._streams.values()):
            if stream.has_traffic and stream.on_traffic:
                stream.on_traffic()
            stream.has_traffic = False
            if not (self._connect or (stream.is_read and stream.credit)) and _is_abandoned(stream):
                self._close(stream)

    def _send(self, kind: int, number: int, body: bytes = b"", size: int = 0) -> None:
        self._unsent.append(memoryview(_HEADER.pack(kind, number, size or len(body))))
        if body:
            self._unsent.append(memoryview(body))

    def _read(self, stream: _Stream) -> None:
        assert stream.end
        try:
            data = bytes(self._buffer[: stream.end.recv_into(self._buffer, min(stream.credit, _PIECE) or _PIECE)])
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data and stream.last_word != _CLOSE:  # Else it is dropped, so that its writer goes on to read what is due.
            stream.credit -= len(data)
            stream.has_traffic = True
            self._send(_DATA, stream.number, data)
        elif not data and (self._connect or _is_abandoned(stream)):
            self._close(stream)
        elif not data:
            stream.is_read = False
            self._send(_EOF, stream.number)

    def _deliver(self, stream: _Stream) -> None:
        if not stream.end:
            return
        if stream.due:
            try:
                taken = stream.end.sendmsg(itertools.islice(stream.due, 64))
            except BlockingIOError:
                return
            except OSError:  # Its last words may still be there to read.
                taken = sum(map(len, stream.due))
            _consume(stream.due, taken)
            stream.delivered += taken
            stream.has_traffic = True
            if stream.delivered >= self._window // 4:
                self._send(_CREDIT, stream.number, size=stream.delivered)
                stream.delivered = 0
        if not stream.due and stream.last_word == _CLOSE:
            self._drop(stream)
        elif not stream.due and stream.last_word == _EOF:
            stream.last_word = None
            with contextlib.suppress(OSError):
                stream.end.shutdown(socket.SHUT_WR)

    def _receive(self, data: bytes) -> None:
        if not data:
            raise wire.Broken("the connection closed")
        self._silent_for = 0
        rest = memoryview(self._unparsed + data)
        while rest:
            number, lacking = self._arriving
            if lacking:
                piece, rest = rest[:lacking], rest[lacking:]
                self._arriving = number, lacking - len(piece)
                if stream := self._streams.get(number):
                    stream.due.append(piece)
                    self._deliver(stream)
                continue
            if len(rest) < _HEADER.size:
                break
            kind, number, size = _HEADER.unpack_from(rest)
            if kind > _PING or size > self._window:
                raise wire.Broken(f"expected a frame and got {bytes(rest[:60])!r}")
            end = _HEADER.size + size * (kind in (_OPEN, _ANSWER))
            if len(rest) < end:
                break
            self._hear(kind, number, size, bytes(rest[_HEADER.size : end]))
            rest = rest[end:]
        self._unparsed = bytes(rest)

    def _hear(self, kind: int, number: int, size: int, body: bytes) -> None:
        if kind == _DATA:
            self._arriving = number, size
        elif kind == _OPEN and self._connect:
            self._streams[number] = asked = _Stream(number, self._window)
            threading.Thread(target=self._answer, args=(asked, json.loads(body)), daemon=True).start()
        elif kind != _PING and (stream := self._streams.get(number)):
            if kind == _ANSWER:
                stream.answers.put(wire.unpack(body))
            elif kind == _CREDIT:
                stream.credit += size
            else:
                stream.last_word = kind
                self._deliver(stream)

    def _answer(self, stream: _Stream, request: Request) -> None:
        assert self._connect
        try:
            self._call(functools.partial(self._attach, stream, self._connect(request)))
        except Exception as error:
            self._call(functools.partial(self._refuse, stream, error))

    def _attach(self, stream: _Stream, opened: Opened) -> None:
        opened.end.setblocking(False)
        stream.end, stream.on_traffic = opened.end, opened.on_traffic
        self._send(_ANSWER, stream.number, json.dumps(opened.answer).encode())
        self._deliver(stream)

    def _refuse(self, stream: _Stream, error: Exception) -> None:
        self._send(_ANSWER, stream.number, json.dumps(refusal(error)).encode())
        self._close(stream)

    def _close(self, stream: _Stream) -> None:
        self._send(_CLOSE, stream.number)
        self._drop(stream)

    def _drop(self, stream: _Stream) -> None:
        self._streams.pop(stream.number, None)
        self._idle_for = 0
        stream.answers.put(_LOST)
        if stream.end:
            stream.end.close()
        stream.end = None


def _is_abandoned(stream: _Stream) -> bool:
    """Whether the holder of its other end has closed that, and not only stopped sending."""
    assert stream.end
    try:
        stream.end.send(b"")
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return False


def _consume(pieces: deque[memoryview], size: int) -> None:
    while size:
        if len(first := pieces.popleft()) > size:
            pieces.appendleft(first[size:])
        size -= min(size, len(first))
