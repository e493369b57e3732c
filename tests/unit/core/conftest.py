import contextlib

import pytest

from monkey.common.home import Home
from monkey.core.backup import moving
from monkey.core.store.db.database import Database
from monkey.core.store.db.opening import open_home


@pytest.fixture
def home(tmp_path):
    made = Home(str(tmp_path / "home"))
    made.create()
    return made


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    """None for SQLite."""
    return request.getfixturevalue("postgres").new_schema() if request.param == "postgresql" else None


@pytest.fixture
def db(home, url):
    if url:
        moving.use(home, url)
    with contextlib.closing(Database(open_home(home, on_network=False))) as database:
        yield database
