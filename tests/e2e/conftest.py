import pytest

from tests.e2e.clouds import clouds_and_monkey


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("soak_on"):
            if set(mark.args) & set(item.callspec.id.split("-")):
                item.add_marker(pytest.mark.soak)


@pytest.fixture(scope="session")
def _sky(tmp_path_factory):
    with clouds_and_monkey(tmp_path_factory.mktemp("sky")) as found:
        yield found


@pytest.fixture
def sky(_sky, tmp_path):
    """Both clouds by name, with no machine, no fault and nothing spent. Its tests share the xdist group `clouds`."""
    clouds, monkey = _sky
    monkey.project = tmp_path / "project"
    monkey.project.mkdir()
    yield clouds
    monkey.cancel_unfinished("--force")
    monkey.close()
    for kind, cloud in clouds.items():
        cloud.lab.reset()
        if (records := monkey.home / f"clouds/{kind}/machines.json").parent.exists():
            records.write_text('{"closed": 0}')


@pytest.fixture
def cloud(sky, request):
    """One of them, as the only provider."""
    sky[request.param].use()
    return sky[request.param]
