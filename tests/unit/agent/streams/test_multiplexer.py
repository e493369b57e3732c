import contextlib
import os
import queue
import socket
import threading

import pytest

from monkey.agent.streams.multiplexer import Multiplexer
from monkey.agent.streams.opening import NOT_YET, UNREACHABLE, NoStream, Opened

WINDOW = 1 << 12


class Pair:
    """Two multiplexers on one connection. `open` gives both ends of a stream."""

    def __init__(self):
        self.near, self.far = socket.socketpair()
        self._ends = queue.SimpleQueue()
        self.opener = Multiplexer(self.near.fileno(), self.near.fileno(), WINDOW)
        served = Multiplexer(self.far.fileno(), self.far.fileno(), WINDOW, self._connect)
        self.threads = [threading.Thread(target=each.serve) for each in (self.opener, served)]
        self.held = contextlib.ExitStack()
        for each in self.threads:
            each.start()

    def _connect(self, request):
        if request["endpoint"] == "absent":
            raise NoStream("it is not there yet", NOT_YET)
        ours, theirs = socket.socketpair()
        self._ends.put(theirs)
        return Opened(ours, {})

    def open(self, endpoint="any"):
        near, given = socket.socketpair()
        with given:
            self.held.enter_context(near)
            self.opener.open({"launch": "job.1", "endpoint": endpoint, "arguments": {}}, given)
        ends = near, self._ends.get()
        for each in ends:
            self.held.enter_context(each).settimeout(60)
        return ends


@pytest.fixture
def pair():
    found = Pair()
    with found.near, found.far, found.held:
        yield found
        found.near.shutdown(socket.SHUT_RDWR)
        for each in found.threads:
            each.join()


def read_all(end):
    with end.makefile("rb") as file:
        return file.read()


def fill(end):
    end.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            end.send(bytes(WINDOW))
    end.settimeout(60)


def test_all_arrives_in_order_and_the_opener_may_close_its_half_alone(pair):
    near, far = pair.open()
    data = os.urandom(100 * WINDOW + 1)
    threading.Thread(target=lambda: (near.sendall(data), near.shutdown(socket.SHUT_WR))).start()
    assert read_all(far) == data
    threading.Thread(target=lambda: (far.sendall(data[::-1]), far.close())).start()
    assert read_all(near) == data[::-1]


def test_a_stream_that_nobody_reads_holds_up_no_other(pair):
    for end in pair.open():
        fill(end)
    near, far = pair.open()
    near.sendall(b"key")
    assert far.recv(10) == b"key"


def test_a_writer_is_let_go_when_the_opener_leaves_with_both_ways_full(pair):
    near, far = pair.open()
    for end in (near, far):
        end.settimeout(0.2)
        with pytest.raises(TimeoutError):
            end.sendall(bytes(4 << 20))
    near.close()
    far.settimeout(60)
    far.sendall(bytes(4 << 20))
    with contextlib.suppress(ConnectionResetError):
        read_all(far)
    with pytest.raises(BrokenPipeError):
        far.send(b"more")


def test_a_refusal_keeps_its_reason_and_a_lost_connection_ends_every_stream(pair):
    with pytest.raises(NoStream, match="it is not there yet") as refused:
        pair.open("absent")
    assert refused.value.code == NOT_YET
    ends = pair.open()
    pair.far.shutdown(socket.SHUT_RDWR)
    assert [read_all(each) for each in ends] == [b"", b""]
    with pytest.raises(NoStream) as lost:
        pair.open()
    assert lost.value.code == UNREACHABLE
