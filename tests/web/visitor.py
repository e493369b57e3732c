"""Chromium and plain HTTP inside a lab's box, where the core under test listens and nothing else can be reached."""

import contextlib
import ctypes
import http.client
import json
import shlex
import shutil
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psutil
from playwright.sync_api import sync_playwright
from tensorboardX import SummaryWriter

from tests.harness import read_until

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


def drag_between(page, axis, first, last):
    """From one label of an axis to another."""
    labels = page.locator(f".axis[data-name='{axis}'] span")
    start, end = (labels.get_by_text(text, exact=True).bounding_box() for text in (first, last))
    page.mouse.move(start["x"] + 3, start["y"] + start["height"] / 2)
    page.mouse.down()
    page.mouse.move(end["x"] + 3, end["y"] + end["height"] / 2, steps=3)
    page.mouse.up()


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

    def sign_in(self):
        """The root and the cookie that a browser gets."""
        sent = self.send("GET", f"/?token={self.token}", Accept="text/html").headers
        return sent["location"].removesuffix("/"), sent["set-cookie"].partition(";")[0]

    def is_up(self):
        with socket_in(self.lab) as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def dashboard(monkey, *options):
    return Site(monkey.lab, monkey.json("web", "--no-browser", *options)["url"])


def event_file(count):
    """With so many points of `val/loss`, which halves from 1. They are dated ahead, as a job's are from its start."""
    with tempfile.TemporaryDirectory() as folder:
        with SummaryWriter(folder) as writer:
            for step in range(count):
                writer.add_scalar("val/loss", 1 / 2**step, step, walltime=time.time() + 3600)
        return next(Path(folder).iterdir()).read_bytes()


class Board(Site):
    def points(self, run, tag):
        address = f"/data/plugin/scalars/scalars?{urlencode({'run': run, 'tag': tag})}"
        reply = self.send("GET", address, Authorization=f"Bearer {self.token}")
        return [(step, round(value, 6)) for _, step, value in reply.json()] if reply.status == 200 else []


def start_tensorboard(monkey, *jobs):
    """The process, what it printed, and its server."""
    started = monkey.start("tensorboard", *jobs, "--json")
    told = json.loads(read_until(started.stdout, b"}\n"))
    return started, told, Board(monkey.lab, told["url"])


def stop(started):
    """A command in a lab's box is the child of the process that was started."""
    (command,) = psutil.Process(started.pid).children()
    command.terminate()
    started.wait()
