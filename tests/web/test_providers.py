"""The pages and TensorBoard, with jobs on an SSH host, on an engine and in a cloud."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.clouds import clouds_and_monkey
from tests.e2e.clusters import kube_provider, slurm_and_monkey, solo_provider
from tests.harness import Monkey, until
from tests.lab import KubeLab, require
from tests.web.visitor import dashboard, event_file, start_tensorboard, stop

soak = pytest.mark.soak

WORK = "echo first > result.txt; mkdir runs; cp events runs/events.out.tfevents.1; echo loss: 0.5; sleep 600"


def look_around(monkey, site, browser, *options):
    """While the job runs, and once it has ended."""
    monkey.write("events", event_file(3))
    job = monkey.submit(*options, "--name", "watched", WORK)
    with browser.new_context(base_url=site.origin) as context, context.new_page() as page:
        page.goto(site.link)
        page.goto(f"/jobs/{job}")
        expect(page.locator(".screen")).to_contain_text("loss: 0.5", timeout=200_000)
        expect(page.locator("#curves .card", has_text="val/loss").locator(".caption")).to_have_text("0.25")
        assert "watched" in site.get("/machines").text
        until(lambda: site.get(f"/data/usage?job={job}").json(), "a sample of its use")
        until(lambda: f'monkey_job_metric{{id="{job}"' in site.get("/metrics").text, "its metric")
        read_results(monkey, site, page, job)
        page.get_by_role("button", name="Cancel", exact=True).click()
        page.get_by_role("button", name="Yes, cancel").click()
        expect(page.locator("h1 .state")).to_have_text("cancelled")
        read_results(monkey, site, page, job)
    site.get(f"/jobs/{job}/settings")


def read_results(monkey, site, page, job):
    started, _, board = start_tensorboard(monkey, job)
    page.goto(f"/jobs/{job}/log")
    expect(page.locator(".screen")).to_contain_text("loss: 0.5")
    assert "loss: 0.5\n" in site.get(f"/jobs/{job}/log.txt").text
    page.get_by_role("link", name="Outputs").click()
    page.get_by_role("link", name="result.txt", exact=True).click()
    expect(page.locator("#preview")).to_have_text("first")
    assert site.get(f"/jobs/{job}/outputs/file?path=result.txt").body == b"first\n"
    until(lambda: board.points(f"{job[-3:]} watched/runs", "val/loss") == [(0, 1), (1, 0.5), (2, 0.25)], "its events")
    stop(started)


def test_ssh(monkey, site, browser):
    look_around(monkey, site, browser, "-p", "lab")


@soak
def test_slurm(lab, browser, tmp_path):
    with slurm_and_monkey(tmp_path, within=lab) as (_, monkey):
        site = dashboard(monkey, "--port", 0)
        look_around(monkey, site, browser)
        assert "Slurm places the jobs" in site.get("/machines").text


@soak
def test_kubernetes_with_a_volume_and_without(lab, browser, tmp_path):
    require("kubernetes")
    with KubeLab(within=lab) as kube, Monkey(tmp_path, kube) as monkey:
        monkey.set_providers(kube_provider(kube), solo_provider(kube))
        site = dashboard(monkey, "--port", 0)
        for provider in ("k8s", "solo"):
            look_around(monkey, site, browser, "-p", provider)


@soak
def test_a_cloud_shows_its_spend_against_its_budget(lab, browser, tmp_path):
    with clouds_and_monkey(tmp_path, within=lab) as (sky, monkey):
        sky["gcp"].use(budget=50)
        site = dashboard(monkey, "--port", 0)
        look_around(monkey, site, browser)
        assert re.search(r"\$0\.\d\d of \$50\.00 spent", site.get("/machines").text)
        assert ">Cost</a>" in site.get("/?sort=-cost").text
        assert float(re.search(r'monkey_spent_dollars{provider="gcp"} (.+)', site.get("/metrics").text)[1]) > 0
