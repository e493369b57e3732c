"""The pages, with jobs on an engine and in a cloud."""

import re

import pytest

from tests.e2e.clouds import clouds_and_monkey
from tests.e2e.clusters import kube_provider, slurm_and_monkey, solo_provider
from tests.harness import Monkey, until
from tests.lab import KubeLab, require
from tests.web.visitor import dashboard

pytestmark = pytest.mark.soak

WORK = "echo first > result.txt; echo loss: 0.5; sleep 600"


def look_around(monkey, site, *options):
    job = monkey.submit(*options, "--name", "watched", WORK)
    monkey.until_logged(job, "loss", patience=200)
    assert "watched" in site.get("/machines").text
    assert "<li>first</li>" in site.get(f"/jobs/{job}/outputs?path=result.txt").text
    assert site.get(f"/jobs/{job}/outputs/file?path=result.txt").body == b"first\n"
    until(lambda: site.get(f"/data/usage?job={job}").json(), "a sample of its use")
    until(lambda: f'monkey_job_metric{{id="{job}"' in site.get("/metrics").text, "its metric")
    assert site.post("/actions/cancel", jobs=[job]).status == 200
    monkey.until_state(job, "cancelled")
    assert "<li>first</li>" in site.get(f"/jobs/{job}/outputs?path=result.txt").text
    assert "loss: 0.5\n" in site.get(f"/jobs/{job}/log.txt").text
    for tab in ("", "/settings"):
        site.get(f"/jobs/{job}{tab}")


def test_slurm(tmp_path):
    with slurm_and_monkey(tmp_path) as (_, monkey):
        site = dashboard(monkey)
        look_around(monkey, site)
        assert "Slurm places the jobs" in site.get("/machines").text


def test_kubernetes_with_a_volume_and_without(tmp_path):
    require("kubernetes")
    with KubeLab() as lab, Monkey(tmp_path, lab) as monkey:
        monkey.set_providers(kube_provider(lab), solo_provider(lab))
        site = dashboard(monkey)
        for provider in ("k8s", "solo"):
            look_around(monkey, site, "-p", provider)


def test_a_cloud_shows_its_spend_against_its_budget(tmp_path):
    with clouds_and_monkey(tmp_path) as (sky, monkey):
        sky["gcp"].use(budget=50)
        site = dashboard(monkey)
        look_around(monkey, site)
        assert re.search(r"\$0\.\d\d of \$50\.00 spent", site.get("/machines").text)
        assert ">Cost</a>" in site.get("/?sort=-cost").text
        assert float(re.search(r'monkey_spent_dollars{provider="gcp"} (.+)', site.get("/metrics").text)[1]) > 0
