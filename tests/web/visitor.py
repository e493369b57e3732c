"""Chromium and plain HTTP inside a lab's box, where the core under test listens and nothing else can be reached."""

import contextlib
import ctypes
import http.client
import json
import shlex
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

_NETWORK = 0x40000000  # CLONE_NEWNET
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def chromium(lab):
    starter = lab.box.folder / "chromium"
    words = ["nsenter", f"--target={lab.box.namespaces.pid}", "--net", shutil.which("chromium")]
    starter.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    starter.chmod(0o755)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=starter, args=[*_QUIET, "--no-proxy-server"])
        with contextlib.closing(browser):
            yield browser


def socket_in(lab):
    """A socket stays in the network that it was made in, so a thread goes there to make one."""

    def make():
        with open(f"/proc/{lab.box.namespaces.pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), _NETWORK) == 0
        return socket.socket()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(make).result()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class Site:
    """A server on the box's loopback, given by the link that signs in to it."""

    def __init__(self, lab, link):
        self.lab = lab
        self.link = link
        self.port = urlsplit(link).port
        self.token = link.partition("token=")[2]
        self.origin = f"http://127.0.0.1:{self.port}"

    def send(self, method, path, body=None, **headers):
        """With only these headers."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.sock = socket_in(self.lab)
            connection.sock.connect(("127.0.0.1", self.port))
            kind = {} if body is None else {"Content-Type": "application/json"}
            connection.request(method, path, None if body is None else json.dumps(body), {**kind, **headers})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def get(self, path, status=200, **headers):
        reply = self.send("GET", path, Authorization=f"Bearer {self.token}", **headers)
        assert reply.status == status, f"{path} gave {reply.status}: {reply.body[:500]}"
        return reply

    def post(self, path, **body):
        return self.send("POST", path, body, Authorization=f"Bearer {self.token}")

    def is_up(self):
        with socket_in(self.lab) as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def dashboard(monkey, *options):
    return Site(monkey.lab, monkey.json("web", "--no-browser", *options)["url"])
