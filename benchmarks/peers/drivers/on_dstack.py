"""It runs jobs only in containers on a fleet, so only its command and its server are measured."""

import socket
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers.drivers.clocks import Results, serve


def measure(results: Results) -> None:
    def is_up() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 3000)) == 0

    results.version = version("dstack")
    (folder := Path.home() / ".cache/.dstack/cli").mkdir(parents=True)
    (folder / "last_check").touch()  # or it reports to its makers as it looks for a new version
    serve("dstack", "server", "--host", "127.0.0.1", "--port", 3000, "--token", "dummy", "--yes", is_up=is_up)
    results.time_commands(["dstack", "--help"], ["dstack", "ps"])
