"""One box, one core and one browser for all of these tests. Each test has a project, and so jobs, of its own."""

import pytest
from playwright.sync_api import expect

from tests.e2e.hosts import provider
from tests.harness import FINAL, Monkey
from tests.lab import SshLab, require
from tests.web.visitor import chromium, dashboard

expect.set_options(timeout=60_000)

TRAIN = """
for epoch in 1 2 3; do
  awk "BEGIN { print \\"epoch: $epoch loss: \\" $1 * $2 + 1 / $epoch \\" accuracy: \\" $epoch / 4 - $1 / $2 }"
done
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith("tests/web/"):
            item.add_marker(pytest.mark.xdist_group("web"))


@pytest.fixture(scope="package")
def lab():
    require("web")
    with SshLab(2) as started:
        started.hosts["h1"].set_gpus(["NVIDIA A100"] * 3)
        started.hosts["h1"].hold_gpu(2)
        yield started


@pytest.fixture(scope="package")
def _shared(lab, tmp_path_factory):
    with Monkey(tmp_path_factory.mktemp("web"), lab) as shared:
        shared.set_providers({"name": "local", "cpus": 4}, provider(lab, hosts=["h1"], fetch_limit="1M"))
        yield shared


@pytest.fixture
def monkey(_shared, tmp_path):
    _shared.project = tmp_path / tmp_path.name
    _shared.project.mkdir()
    yield _shared
    if unfinished := [job["id"] for job in _shared.jobs() if job["state"] not in FINAL]:
        _shared._client().post("actions/cancel", jobs=unfinished)


@pytest.fixture
def alone(lab, tmp_path):
    """A core of the test's own, to stop or to count the jobs of."""
    with Monkey(tmp_path / "alone", lab) as own:
        own.set_providers({"name": "local", "cpus": 4})
        yield own


@pytest.fixture(scope="package")
def site(_shared):
    return dashboard(_shared, "--port", 0)


@pytest.fixture(scope="package")
def sweep(_shared, tmp_path_factory):
    """Six finished trials in the project `grid`. The best is lr=0.02 width=2 by accuracy, and width=1 by loss."""
    _shared.project = tmp_path_factory.mktemp("grid", numbered=False)
    _shared.write("train.sh", TRAIN)
    made = _shared("sweep", "-P", "lr=1e-1,0.02,0.3", "-P", "width=1,2", "sh", "train.sh", "{lr}", "{width}")
    _shared("wait", made.stdout.strip())
    return _shared.json("info", "sweep", made.stdout.strip())


@pytest.fixture(scope="package")
def browser(lab):
    with chromium(lab) as started:
        yield started


@pytest.fixture(scope="package")
def _signed_in(browser, site):
    with browser.new_context(base_url=site.origin, viewport={"width": 1400, "height": 1100}) as context:
        context.set_default_timeout(60_000)
        with context.new_page() as first:
            first.goto(site.link)
        yield context


@pytest.fixture
def page(_signed_in, site):
    """Fails its test on any script error, alert, or request to anywhere but the dashboard."""
    faults = []
    with _signed_in.new_page() as opened:
        opened.on("pageerror", lambda error: faults.append(error.stack))
        opened.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        opened.on(
            "request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent.url)
        )
        yield opened
    assert faults == []
