"""It runs jobs only in clouds and clusters, so only its command and its server are measured."""

import json
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers.drivers.clocks import Results, call


def measure(results: Results) -> None:
    results.version = version("skypilot")
    (folder := Path.home() / ".sky").mkdir()
    (folder / "config.yaml").write_text("allowed_clouds: [ssh]\n")  # it has no SSH hosts, so it asks nobody
    (folder / "version_cache.json").write_text(json.dumps({"cached_at": time.time()}))  # nor for a new version
    call("sky", "api", "start", "--host", "127.0.0.1")
    results.time_commands(["sky", "--help"], ["sky", "status"])
