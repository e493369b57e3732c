"""Which Slurm job the core is told to ask about."""

import os
from dataclasses import asdict

from monkey.agent import files
from monkey.agent.engines import requests
from monkey.agent.engines.batch import Batch
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order
from monkey.agent.site.record import Record


def test_a_peer_that_has_yet_to_store_its_outputs_is_followed_by_the_job_of_rank_0(tmp_path):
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

    def ticket():
        return requests.observe(site, ["job.1"])["job.1"]["ticket"]

    record = Record.claim(site.launch("job.1").record_path(1, 1), attempt=1, rank=1, host="node", runner=[1, 1])
    assert ticket() == {"shares_allocation": True}
    record.add(ending={"cause": "exited", "code": 0, "at": 0})
    assert ticket()["id"] == "7"
    record.add(done=True)
    assert ticket() == {"shares_allocation": True}
