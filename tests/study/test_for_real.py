"""A study on this machine, with real PyTorch, Ray and ZooKeeper, and its report in a browser."""

import pytest

from tests.harness import Monkey
from tests.lab import SshLab, require
from tests.lab.paths import CACHE
from tests.web.visitor import chromium, socket_in

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]


def test_a_study_needs_no_project_and_no_free_port(tmp_path):
    require("train")
    require("web")
    with SshLab(1) as lab, Monkey(tmp_path, lab) as monkey, socket_in(lab) as squatter:
        squatter.bind(("127.0.0.1", 8081))
        squatter.listen()
        monkey.env["PYTHONPATH"] = str(CACHE / "frameworks")
        monkey.write("job.yml", "this is not read")
        chosen = ["-e", "SYNC_CHAIN_REPLICATION,SYNC_CONTROL", "--kills", 1]
        study = monkey.json("study", *chosen, "-d", 15, "-k", 4, "-r", 2)

        control, chain = study["groups"]
        assert (control["kills"]["min"], chain["kills"]["min"]) == (1, 1)
        assert control["updates_lost"]["min"] > 0 == chain["updates_lost"]["max"]
        (run,) = chain["results"]
        metrics = monkey.info(run["job"])["metrics"]
        assert metrics["zookeeper_reads"] == run["zookeeper_reads"] > 0
        assert metrics["zookeeper_writes"] == run["zookeeper_writes"] > 0
        assert metrics["accuracy"] == run["timeline"][-1]["accuracy"]
        assert "cannot serve metrics on 127.0.0.1:8081 (Address already in use)" in monkey.log(run["job"])

        with chromium(lab) as browser:
            page, asked = browser.new_page(), []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(address := (monkey.project / "study.html").as_uri())
            assert asked == [address]
            chart = page.get_by_role("img", name="Accuracy over time, %: SYNC_CONTROL, 1 kill")
            assert chart.locator(".stall").bounding_box()["width"] > chart.bounding_box()["width"] / 15
