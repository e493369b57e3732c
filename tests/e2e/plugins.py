"""Packages of third parties, installed for one Monkey alone."""

import contextlib
import sys
import tomllib
from pathlib import Path

import pytest

from tests.harness import Monkey

EXAMPLE_CLOUD = Path(__file__).parents[2] / "examples/cloud_provider"


def install(monkey, source, entry_points):
    """As an editable install would. `entry_points` is as in a pyproject.toml."""
    (record := monkey.home.parent / "installed/plugin-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    groups = ([f"[{group}]", *map(" = ".join, names.items())] for group, names in entry_points.items())
    (record / "entry_points.txt").write_text("\n".join(line for group in groups for line in group))
    monkey.env["PYTHONPATH"] = f"{record.parent}:{source}"


@contextlib.contextmanager
def monkey_with_the_example_cloud(folder):
    """Also gives its entry for providers.yml."""
    if sys.platform != "linux":
        pytest.skip("a cloud machine's watchdog needs Linux")
    with Monkey(folder) as monkey:
        project = tomllib.loads((EXAMPLE_CLOUD / "pyproject.toml").read_text())["project"]
        install(monkey, EXAMPLE_CLOUD, project["entry-points"])
        yield monkey, {"name": "pretend", "folder": str(folder / "cloud")}
