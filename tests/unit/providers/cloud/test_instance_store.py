"""The record of a cloud's machines and spending outlives the loss of its file."""

import asyncio
import json
import shutil
from types import SimpleNamespace

import pytest

from monkey.providers import NotSent
from monkey.providers.cloud import Instance, Offer, Phase
from monkey.providers.cloud.instances.store import InstanceStore, store_at
from monkey.providers.cloud.instances.survey import Survey
from monkey.providers.cloud.state import AccountState
from monkey.spec.providers.provider import ProviderSpec

RUNNING = Instance("monkey-1", "i-1", "east1-a", Phase.RUNNING)
OFFER = Offer("small", "east1-a", True, 1, 2, 4 << 30)
ENTRY = {"name": "monkey-1", "wish": {"spot": True}, "offer": vars(OFFER), "price": 1, "idle_timeout": 300}
ENTRY |= {"request": "typed", "seat": {"cluster": "c", "role": "head", "index": 0}, "instance": vars(RUNNING)}
DAMAGE = {
    "missing": lambda path: path.unlink(),
    "folder missing": lambda path: shutil.rmtree(path.parent),
    "cut short": lambda path: path.write_text(path.read_text()[:40]),
    "emptied": lambda path: path.write_text("{}"),
    "of another shape": lambda path: path.write_text('{"closed": 0, "entries": [1]}'),
}


class Cloud:
    """The access and the backend of an account that has one machine running."""

    is_set_up = False  # so only the test surveys it

    def __init__(self, folder, running=(RUNNING,)):
        self.running = running
        self.folder, self.spec, self.deleted = str(folder), ProviderSpec("sky", "aws"), []
        self.context = SimpleNamespace(on_machines=lambda: None, billed={"sky": 6}.get)
        store_at.cache_clear()
        self.state = AccountState(self)

    async def call(self, work):
        return work(SimpleNamespace(instances=lambda: self.running, delete=self.deleted.append))

    def survey(self):
        async def ask():
            survey = Survey(self.state, SimpleNamespace(controllers={}, follow_the_store=lambda: None))
            await survey.ask()
            await survey.know_the_machines()

        asyncio.run(ask())


@pytest.fixture
def path(tmp_path):
    """It is as an earlier version wrote it, and has been opened once since."""
    (path := tmp_path / "sky/machines.json").parent.mkdir()
    path.write_text(json.dumps({"entries": {"monkey-1": ENTRY}, "clusters": {}, "closed": 7.5, "v": 1}))
    InstanceStore(str(path.parent))
    return path


def test_the_keys_in_the_file_stay(path):
    entry = json.loads(path.read_text())["entries"]["monkey-1"]
    assert (entry["wish"]["spot"], entry["request"], entry["seat"]["role"]) == (True, "typed", "head")


@pytest.mark.parametrize("how", DAMAGE)
def test_a_lost_file_costs_no_machine_and_no_spending(path, how):
    DAMAGE[how](path)
    (cloud := Cloud(path.parent)).survey()
    assert (cloud.deleted, list(cloud.state.store.entries), cloud.state.store.spent()) == ([], ["monkey-1"], 7.5)
    assert json.loads(path.read_text())["closed"] == 7.5


@pytest.mark.parametrize("how", DAMAGE)
def test_with_its_copy_lost_too_nothing_is_deleted_made_or_overwritten_until_the_user_acts(path, how):
    for each in (path, path.parent.parent / ".copies/sky.json"):
        DAMAGE[how](each)
    before, cloud = path.exists() and path.read_text(), Cloud(path.parent)
    with pytest.raises(NotSent, match=r"machines\.json .* Put it back from a backup"):
        cloud.survey()
    cloud.state.store.save()
    assert (cloud.deleted, path.exists() and path.read_text()) == ([], before)
    assert "Put it back" in cloud.state.market().closed

    path.parent.mkdir(exist_ok=True)
    path.write_text('{"closed": 9}')
    cloud.survey()
    assert (cloud.deleted, cloud.state.store.spent(), cloud.state.market().closed) == ([RUNNING], 9, None)


def test_with_both_files_lost_and_no_machine_the_spending_goes_on_from_what_jobs_were_billed(path):
    shutil.rmtree(path.parent.parent)
    (cloud := Cloud(path.parent, running=())).survey()
    assert (cloud.state.store.spent(), json.loads(path.read_text())["closed"]) == (6, 6)


def test_a_provider_that_was_taken_down_leaves_no_spending_to_the_next_of_its_name(path):
    InstanceStore(str(path.parent)).erase()
    (cloud := Cloud(path.parent, running=())).survey()
    assert cloud.state.store.spent() == 0
