import signal

import pytest

from tests.harness import Monkey

pytest_plugins = ["tests.not_linux"]


def pytest_configure():
    # A shell starts background commands with Ctrl-C ignored, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def monkey(tmp_path):
    """A fresh home and project, with a `local` provider of four CPUs whatever this machine has."""
    with Monkey(tmp_path) as fresh:
        fresh.set_providers({"name": "local", "cpus": 4})
        yield fresh


@pytest.fixture(scope="session")
def _lasting(tmp_path_factory):
    with Monkey(tmp_path_factory.mktemp("lasting")) as lasting:
        lasting.set_providers({"name": "local", "cpus": 4})
        yield lasting


@pytest.fixture
def warm(_lasting, tmp_path):
    """As `monkey`, but only the project is fresh: it saves a core's start to tests that leave the home alone."""
    _lasting.project = tmp_path / "warm/project"
    _lasting.project.mkdir(parents=True)
    yield _lasting
    _lasting.cancel_unfinished()


@pytest.fixture(scope="session")
def _postgres():
    from tests.lab.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(_postgres):
    """A server that a test may stop. `postgres.new_database()` gives the URL of an empty database."""
    yield _postgres
    _postgres.start()
