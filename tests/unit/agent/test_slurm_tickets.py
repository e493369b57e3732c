"""Which Slurm job the core is told to ask about."""

import os
from dataclasses import asdict

import pytest

from monkey.agent import files
from monkey.agent.engines import requests
from monkey.agent.engines.batch import Batch
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order
from monkey.agent.site.record import Record


@pytest.fixture
def site(tmp_path):
    """It has a gang of two, which is Slurm's job 7."""
    site, names = Site(str(tmp_path)), ["job.2", "job.1"]
    site.create()
    for rank, name in enumerate(names):
        order = Order(name, "job", 1, [], "", rank=rank, engine="slurm", gang={"launches": names})
        order.batch = None if rank else "batch"
        os.makedirs(site.launch(name).folder)
        files.write_json(f"{site.launch(name).folder}/order.json", asdict(order))
    batch = Batch(site, "batch")
    batch.parts = [{"name": "part", "id": "7", "launches": ["job.2"]}]
    os.makedirs(batch.folder)
    batch.save()
    return site


def test_a_peer_that_has_yet_to_store_its_outputs_is_followed_by_the_job_of_rank_0(site):
    def ticket():
        return requests.observe(site, ["job.1"])["job.1"]["ticket"]

    record = Record.claim(site.launch("job.1").record_path(1, 1), attempt=1, rank=1, host="node", runner=[1, 1])
    assert ticket() == {"shares_allocation": True}
    record.add(ending={"cause": "exited", "code": 0, "at": 0})
    assert ticket()["id"] == "7"
    record.add(done=True)
    assert ticket() == {"shares_allocation": True}


def test_a_peer_whose_ending_went_with_its_node_is_followed_once_rank_0_has_succeeded(site):
    def report():
        return requests.observe(site, ["job.1"])["job.1"]

    lead = Record.claim(site.launch("job.2").record_path(1, 0), attempt=1, rank=0, host="n1", runner=[1, 1])
    peer = Record.claim(site.launch("job.1").record_path(1, 1), attempt=1, rank=1, host="n2", runner=[1, 1])
    assert report()["ticket"] == {"shares_allocation": True}
    lead.add(ending={"cause": "exited", "code": 0, "at": 0})
    assert report()["ticket"]["id"] == "7"
    # This is what the peer's heir records from Slurm's word, and it must not fail the job.
    peer.add(ending={"cause": "broken", "at": 0}, done=True)
    assert report()["members"][-1]["ending"]["told"]
