"""Serves the buckets on loopback, which a real cloud would do itself. Nothing here is Monkey's concern.

It is a process of its own, since jobs publish their results while the core is away. It is started when a URL is
signed, and it ends once no machine has run and no URL has been signed for a while.
"""

import fcntl
import hmac
import http.server
import os
import re
import secrets
import subprocess
import sys
import threading
import time
import urllib.parse
from pathlib import Path

_IDLE = 600


def start_holding(lock: Path, command: list[str], folder: Path) -> None:
    """Start a process that holds the lock for life, with its pid in it, unless there is one."""
    if is_held(lock):
        return
    with open(lock, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = subprocess.Popen(command, cwd=folder, pass_fds=[file.fileno()], start_new_session=True, **quiet)
        file.write(str(process.pid))
        threading.Thread(target=process.wait, daemon=True).start()


def is_held(lock: Path) -> bool:
    try:
        with open(lock) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def write(cloud: Path, path: Path, data: bytes) -> None:
    """A reader sees all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := cloud / f"{secrets.token_hex()}.new").write_bytes(data)
    draft.rename(path)


def signed(cloud: Path, method: str, path: str, prefix: str) -> tuple[str, dict[str, str]]:
    """The URL of a path, and the headers that allow that method on all that starts with the prefix."""
    with open(cloud / "starting", "w") as starting:  # its time also tells the server that it is still wanted
        fcntl.flock(starting, fcntl.LOCK_EX)
        if not is_held(cloud / "server.lock"):
            (cloud / "address").unlink(missing_ok=True)
            start_holding(cloud / "server.lock", [sys.executable, "-I", __file__], cloud)
        while not (cloud / "address").exists() and is_held(cloud / "server.lock"):
            time.sleep(0.01)
        url, secret = (cloud / "address").read_text().split()
    prefix = urllib.parse.quote(prefix)
    return f"{url}/{urllib.parse.quote(path)}", {"X-Prefix": prefix, "X-Signature": _signature(secret, method, prefix)}


def _signature(secret: str, method: str, prefix: str) -> str:
    return hmac.new(secret.encode(), f"{method} {prefix}".encode(), "sha256").hexdigest()


class _Handler(http.server.BaseHTTPRequestHandler):
    secret = secrets.token_hex()

    def do_GET(self) -> None:
        if not (path := self._allowed_path()) or not path.is_file():
            return self._reply(404 if path else 403)
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self._reply(
            206 if span else 200, path.read_bytes()[slice(int(span[1]), int(span[2]) + 1) if span else slice(None)]
        )

    def do_PUT(self) -> None:
        if path := self._allowed_path():
            write(Path(), path, self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(200 if path else 403)

    def _allowed_path(self) -> Path | None:
        prefix, key = self.headers.get("X-Prefix", ""), urllib.parse.unquote(self.path[1:])
        expected = _signature(self.secret, self.command, prefix)
        is_signed = hmac.compare_digest(self.headers.get("X-Signature", "").encode(), expected.encode())
        is_within = key.startswith(urllib.parse.unquote(prefix)) and ".." not in key.split("/")
        return Path("buckets", key) if is_signed and is_within else None

    def _reply(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _serve() -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    write(Path(), Path("address"), f"http://127.0.0.1:{server.server_port} {_Handler.secret}".encode())
    while time.time() - os.path.getmtime("starting") < _IDLE or any(map(is_held, Path().glob("machines/*/*/lock"))):
        time.sleep(1)


if __name__ == "__main__":
    _serve()
