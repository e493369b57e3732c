"""A real Prometheus scrapes a real core with the shipped configuration, and answers each query of the dashboard."""

import json
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import until
from tests.lab.gcp import GcpLab
from tests.web.scraper import SHIPPED, prometheus, until_answered
from tests.web.visitor import dashboard

VARIABLES = {"$core": ".*", "$provider": ".*", "$metric": "loss", "$window": "5m", "$__range": "6h"}


def scraping(lab, monkey, site, folder):
    config = (SHIPPED / "prometheus.yml").read_text().replace(":6659", f":{site.port}").replace("15s", "1s")
    (folder / "web.token").symlink_to(monkey.home / "web.token")
    return prometheus(lab, config, folder)


@pytest.fixture
def gcp(lab):
    with GcpLab(within=lab) as started:
        yield started


def samples(site):
    families = text_string_to_metric_families(site.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_every_panel_has_an_answer(alone, gcp, lab, tmp_path):
    cloud = {"name": "gcp", **gcp.settings, "budget": 50}
    alone.set_providers({"name": "local", "cpus": 1, "gpus": 2}, cloud)
    alone.env |= gcp.env
    site, grafana = dashboard(alone), json.loads((SHIPPED / "grafana.json").read_text())
    with scraping(lab, alone, site, tmp_path) as ask:
        alone.run("false", state="failed")
        until(lambda: ask("up") == [1], "a scrape")
        job = alone.submit("--gpus", 1, "--name", 'a "b"\\\n', "echo loss: 0.25; sleep 600")
        alone.until_logged(job, "loss")
        alone("preempt", job)
        alone.submit("true")
        until(lambda: ask("monkey_job_metric") == [0.25] and ask("sum(monkey_queue_jobs)") == [1], "the running job")

        answers = until_answered(grafana, VARIABLES, ask)
        assert answers["Spend against budget", "{{provider}} budget"] == [50]
        assert (answers["Running", "running"], answers["Queued", "queued"]) == ([1], [1])
        assert answers["GPUs and CPUs in use", "{{provider}} GPUs"] == [0.5]
        assert 0 < answers["Start latency", "median"][0] < 60
        assert max(answers["Interruptions", "{{cause}}"]) >= 1
    subprocess.run(["promtool", "check", "metrics"], input=site.get("/metrics").body, check=True)

    # Neither a restart nor forgetting jobs takes a counter down.
    counters = {key: value for key, value in samples(site).items() if key[0].endswith(("_total", "_count"))}
    assert counters["monkey_attempts_total", "failed", "local"] == 1
    assert counters["monkey_interruptions_total", "preempt", "local"] == 1
    assert counters["monkey_start_latency_seconds_count", "local"] == 2
    alone("rm", alone.jobs()[-1]["id"])
    alone.kill_core()
    assert counters.items() <= samples(dashboard(alone)).items()


def test_a_job_with_many_metrics_makes_few_series(monkey, site):
    monkey.write("many", json.dumps({f"layer{number}": number for number in range(500)}) + "\n")
    job = monkey.submit("cat many >> $MONKEY_METRICS; sleep 600")
    monkey.until(job, lambda info: info["metrics"])
    found = samples(site)
    assert sum(key[:2] == ("monkey_job_metric", job) for key in found) == 20
    assert found["monkey_job_metrics_left_out",] == 480
