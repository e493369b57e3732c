"""Providers and clouds in packages of their own."""

import json
import shutil

import pytest

from tests.e2e.plugins import install, monkey_with_the_example_cloud
from tests.harness import files_in, until

# Both are written as the docs of the first release say, so neither knows of capabilities.
PROVIDERS = """
    from monkey.providers import Host, MachineProvider, Transport

    class BoxProvider(MachineProvider):
        def host_names(self):
            return self.spec.options["boxes"]

        def host(self, name):
            return Host(Transport(lambda: ["env", f"BOX={name}", "sh", "-s"], self.spec.options["site"]))

    class TenMethods:
        lost_after = 600

        def __init__(self, spec, context):
            self.spec, self._boxes = spec, BoxProvider(spec, context)

    for name in "machines refresh plan start stop observe release examine site close".split():
        setattr(TenMethods, name, property(lambda self, name=name: getattr(self._boxes, name)))
"""


@pytest.mark.parametrize("kind", ["BoxProvider", "TenMethods"])
def test_a_provider_that_declares_no_capabilities_works(monkey, tmp_path, kind):
    install(
        monkey, monkey.write("../source/boxes.py", PROVIDERS).parent, {"monkey.providers": {"box": f"boxes:{kind}"}}
    )
    monkey.set_providers({"name": "boxes", "type": "box", "boxes": ["one"], "site": tmp_path / "box"})
    job = monkey.run("echo 42 > answer")
    assert (monkey.info(job)["instance"], files_in(monkey.output(job))) == ("one", {"answer": "42\n"})
    assert monkey.json("list", "providers")[0]["spent"] is None


@pytest.fixture
def pretend(tmp_path):
    with monkey_with_the_example_cloud(tmp_path) as (monkey, settings):
        monkey("provider", "add", "pretend", "--yes", "--default", "--folder", settings["folder"])
        yield monkey, tmp_path / "cloud"


def test_a_cloud_brings_its_keys_its_set_up_its_scheme_and_its_machines(pretend):
    monkey, cloud = pretend
    assert "not a full path" in monkey("provider", "add", "pretend", "--yes", "--folder", "here", status=2).stderr
    (data := cloud / "buckets/shared/words").parent.mkdir()
    data.write_text("from the bucket")
    monkey.write("job.yml", "data: [{path: words, source: 'pretend://shared/words'}]")
    job = monkey.run("cp words copy")
    assert files_in(monkey.output(job)) == {"copy": "from the bucket"}
    assert monkey.info(job)["cost"] > 0
    monkey("provider", "check", "pretend")
    monkey("provider", "remove", "pretend")
    assert [each.name for each in (*cloud.glob("machines/*"), *cloud.glob("buckets/*"))] == ["shared"]


def test_a_job_runs_on_while_the_record_of_its_machine_is_lost(pretend):
    (monkey, _), gate = pretend, pretend[0].gate()
    job = monkey.submit(f"echo up; {gate.wait}")
    monkey.until_logged(job, "up")
    monkey.kill_core()
    records = (path := monkey.home / "clouds/pretend/machines.json").read_text()
    for each in (path, monkey.home / "clouds/.copies/pretend.json"):
        each.unlink()
    until(lambda: "Put it back" in str(monkey.json("list", "providers")[0]["reason"]), "the loss to be told")
    path.write_text(records)
    until(lambda: monkey.json("list", "instances", "-p", "pretend"), "the machine to be known again")
    gate.open()
    info = monkey.until_state(job, "succeeded")
    assert (len(info["attempts"]), [info["instance"]]) == (1, list(json.loads(records)["entries"]))


def test_the_spending_outlives_the_loss_of_its_record_while_no_machine_runs(pretend):
    monkey, cloud = pretend
    job = monkey.run("sleep 1")  # It must cost more than the tolerance below.
    monkey("delete", "instance", monkey.info(job)["instance"])
    monkey("core", "stop")
    shutil.rmtree(monkey.home / "clouds")
    monkey("provider", "add", "pretend", "--yes", "--folder", str(cloud))
    assert monkey.json("info", "provider", "pretend")["spent"] == pytest.approx(monkey.info(job)["cost"], abs=1e-6)
    assert monkey.info(job)["cost"] > 1e-6
