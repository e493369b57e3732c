"""The dashboard of a team's core, relayed to a user's own machine."""

import psutil
import pytest
from playwright.sync_api import expect

from tests.e2e.hosts import provider
from tests.e2e.teams import join
from tests.harness import Monkey, read_until


@pytest.fixture
def team(lab, tmp_path, page):
    """The core's own account, its sweep of one running trial, and a user who has the page open."""
    with Monkey(tmp_path / "host", lab) as host:
        host.set_providers(provider(lab, hosts=["h2"]), {"name": "local"})
        host("core", "start", "--listen", "127.0.0.1:0")
        host("web", "--no-browser", "--port", 0)
        with join(host, "ann", tmp_path) as ann:
            link = read_until(ann.start("web", "--no-browser").stdout, b"\n").decode().strip()
            job = ann.submit("sleep 600")
            host.until_state(job, "running")
            page.goto(link)
            page.locator(f"#row-{job} .named").click()
            expect(page.locator("h1 .state")).to_have_text("running")
            yield host, job
            host.cancel_unfinished("--force")


def test_a_page_offers_only_what_is_allowed_and_says_what_is_wrong(team, page):
    host, job = team
    own, origin = page.url, page.url.partition("/jobs")[0]
    expect(page.get_by_role("button", name="Add tags")).to_be_visible()
    page.get_by_text("Move", exact=True).click()
    expect(page.locator("#move button")).to_have_text(["lab"])
    others = host("sweep", "-P", "n=1", "sleep 600 # {n}").stdout.strip()
    page.goto(f"{origin}/sweeps/{others}")
    page.get_by_label("Select all").check()
    expect(page.get_by_role("button", name="Compare")).to_be_visible()
    expect(page.locator(":is([data-verb], [data-add-tags], [data-edit-note]):enabled")).to_have_count(0)
    script = page.locator("link[href$='/actions.js']").get_attribute("href")
    refusal = f"async (order) => (await import('{script}')).post(...order).catch((error) => error.status)"
    for order in (["tag", {"jobs": [others], "tags": ["mine"]}], ["note", {"job": others, "text": "mine"}]):
        assert page.evaluate(refusal, order) == 403

    page.goto(own)
    host("core", "stop")
    expect(page.get_by_role("alert")).to_contain_text("Cannot reach the core")
    expect(page.locator("#connection")).to_have_text("Offline")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#toasts .failed")).to_contain_text("Cannot reach the core")
    host("core", "start")
    expect(page.get_by_role("alert")).to_be_hidden()
    assert host.info(job)["state"] == "running"

    host("core", "token", "revoke", "ann")
    expect(page.get_by_role("alert")).to_contain_text("may have been revoked")


@pytest.mark.soak
def test_a_click_that_a_stalled_core_never_answered_is_not_carried_out_later(team, page):
    host, job = team
    core = psutil.Process(host.core_pid())
    core.suspend()
    try:
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#toasts")).to_contain_text("The core has not answered")
        expect(page.get_by_role("alert")).to_contain_text("The core does not answer")
    finally:
        core.resume()
    expect(page.locator("#toasts")).to_contain_text("too late, so nothing was done")
    assert host.info(job)["state"] == "running"
