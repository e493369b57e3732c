import asyncio
import sys
from pathlib import Path

import pytest

from monkey.agent.site.layout import Site
from monkey.providers.contract import Trouble
from monkey.providers.transport.bulk import Bulk
from monkey.providers.transport.connection import HERE, Transport

LOG = (1, 0, "log")
LAUNCHES = [f"job{number}.1" for number in range(45)]


@pytest.fixture
def far(tmp_path):
    site = Site(str(tmp_path / "far"))
    for launch in LAUNCHES:
        log_of(site, launch).parent.mkdir(parents=True)
        log_of(site, launch).write_text(launch)
    return site


@pytest.fixture
def home(tmp_path):
    return Site(str(tmp_path / "home"))


def log_of(site, launch):
    return Path(site.launch(launch).stream_path(*LOG))


def mirror_all(far, home):
    """The error of each launch that had one."""

    async def reachable():
        pass

    async def mirror():
        bulk = Bulk("far", Transport(lambda: HERE, far.path, sys.executable), home, reachable, print)
        try:
            each = (bulk.mirror(launch, LOG, len(launch), durable=False) for launch in LAUNCHES)
            return await asyncio.gather(*each, return_exceptions=True)
        finally:
            bulk.drop()

    return {launch: error for launch, error in zip(LAUNCHES, asyncio.run(mirror()), strict=True) if error}


def test_logs_that_travel_together_each_go_on_where_they_left_off(far, home):
    log_of(home, LAUNCHES[7]).parent.mkdir(parents=True)
    log_of(home, LAUNCHES[7]).write_text("job")
    assert not mirror_all(far, home)
    assert [log_of(home, launch).read_text() for launch in LAUNCHES] == LAUNCHES


def test_a_log_that_cannot_be_read_troubles_only_its_own_job(far, home):
    log_of(far, LAUNCHES[1]).unlink()
    errors = mirror_all(far, home)
    assert list(errors) == [LAUNCHES[1]]
    assert isinstance(errors[LAUNCHES[1]], Trouble)
    others = [launch for launch in LAUNCHES if launch not in errors]
    assert [log_of(home, launch).read_text() for launch in others] == others
