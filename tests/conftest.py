import pytest

from tests.harness import Monkey


@pytest.fixture
def monkey(tmp_path):
    """A fresh home and project, with a `local` provider of four CPUs whatever this machine has."""
    with Monkey(tmp_path) as fresh:
        fresh.set_providers({"name": "local", "cpus": 4})
        yield fresh
