"""One address for Prometheus, with the run's latest sample beside the metrics of all Ray's nodes.

Ray's own exporters will not do: their ports are chosen before the run begins, and they want the cluster's token.
"""

import contextlib
import errno
import http.client
import os
import socketserver
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import ray
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monkey.train.results import Sample

_GAUGES = {
    "accuracy": "Accuracy on held-out examples.",
    "loss": "Loss on held-out examples.",
    "train_loss": "Loss of the latest training batches.",
    "step": "Updates that the current model holds.",
    "worker_busy": "The share of their time that the workers spend computing.",
    "memory_bytes": "Memory of the driver, the workers and the servers.",
}
_COUNTERS = {
    "gradients_processed": "Gradients that a server has applied.",
    "updates_applied": "Updates that a server has acknowledged.",
    "updates_lost": "Acknowledged updates that a failure undid.",
    "zookeeper_reads": "Reads from ZooKeeper.",
    "zookeeper_writes": "Writes to ZooKeeper.",
    "cpu_seconds": "CPU time of the driver, the workers and the servers.",
}
_TIMEOUT = 2  # seconds for a node, of the ten that Prometheus gives a scrape


class Exporter:
    """Does nothing between scrapes."""

    def __init__(self, experiment: str, port: int) -> None:
        self.latest: Sample | None = None
        self._experiment = experiment
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        host = os.environ.get("MONKEY_METRICS_HOST") or "127.0.0.1"  # it asks for no token, though Ray's nodes do
        try:
            self._server = _Server((host, port), _Scrape)
        except OSError as error:  # a metric is never worth a run
            is_the_port = error.errno in (errno.EADDRINUSE, errno.EACCES)
            self._server = _Server((host if is_the_port else "127.0.0.1", 0), _Scrape)
            print(
                f"monkey: cannot serve metrics on {host}:{port} ({error.strerror}), so they are on port "
                f"{self._server.server_address[1]}. Set {'--metrics_port' if is_the_port else 'MONKEY_METRICS_HOST'}.",
                file=sys.stderr,
            )
        self._server.exporter = self

    def __enter__(self) -> "Exporter":
        threading.Thread(target=self._server.serve_forever, name="metrics", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        sample = self.latest
        for kind, series in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, meaning in series.items():
                if (value := getattr(sample, name, None)) is not None:
                    family = kind(f"ray_training_{name}", meaning, labels=["experiment"])
                    family.add_metric([self._experiment], value)
                    yield family

    def page(self) -> bytes:
        return generate_latest(self._registry) + _merged(_pages_of_nodes())


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    exporter: Exporter


class _Scrape(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        page = self.server.exporter.page()
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _pages_of_nodes() -> list[bytes]:
    with ThreadPoolExecutor(16) as pool:
        nodes = [node for node in ray.nodes() if node["Alive"] and node["MetricsExportPort"] > 0]
        return list(pool.map(lambda node: _page_of(node["NodeManagerAddress"], node["MetricsExportPort"]), nodes))


def _page_of(host: str, port: int) -> bytes:
    """Empty if the node is starting, or has just died."""
    connection = http.client.HTTPConnection(host, port, _TIMEOUT)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/metrics", headers=_authorization())
        return connection.getresponse().read()
    return b""


def _authorization() -> dict[str, str]:
    """The cluster's token, from where Ray's manual says that it is."""
    if os.environ.get("RAY_AUTH_MODE") != "token":
        return {}
    file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
    return {"Authorization": f"Bearer {(os.environ.get('RAY_AUTH_TOKEN') or file.read_text()).strip()}"}


def _merged(pages: Iterable[bytes]) -> bytes:
    """Ray's families, each once. As text, since parsing a page would hold up the driver for a tenth of a second."""
    families: dict[bytes, dict[bytes, bytes]] = {}
    for page in pages:
        for block in page.split(b"# HELP ")[1:]:
            if block.startswith(b"ray_"):
                lines = families.setdefault(block.partition(b" ")[0], {})
                lines.update((line.rpartition(b" ")[0], line) for line in (b"# HELP " + block).splitlines())
    return b"".join(line + b"\n" for lines in families.values() for line in lines.values())
