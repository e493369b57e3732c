"""One pass through the pages in Firefox."""

import pytest

from tests.lab import require
from tests.web.firefox import firefox

pytestmark = pytest.mark.soak

_NOTE_FAULTS = "window.faults = []; window.onerror = window.onunhandledrejection = (each) => window.faults.push(each)"


def test_firefox(monkey, site, sweep, tmp_path):
    require("firefox")
    job = monkey.submit(f"echo step: 1 loss: 0.5; echo kept > result.txt; {monkey.gate().wait}; echo the end")
    with firefox(monkey, tmp_path / "profile") as page:
        page.go(site.link)
        page.run(_NOTE_FAULTS)
        page.type("/project=grid lr=0.3")
        page.expect("tbody .state", "succeeded", "succeeded")
        page.click("tbody .tag")
        page.expect("#curves .caption", "6 jobs")
        page.drag("[data-name=lr] span", "0.1", "0.02")
        page.expect("td.strong", "0.74", "0.73", "0.7", "0.65")
        page.expect("#curves .caption", "4 jobs")
        page.hover("#curves .plot")
        page.expect(".tip", "at step 2")
        page.type("jxjx")
        page.click("#selection button", "Diff")
        page.expect("h1", "What differs")
        page.run("history.back()")
        page.expect("#matches", "4 of 6 match")
        page.expect("#selection b", "2 selected")

        page.type("gj")
        page.click(f"#row-{job} .named")
        page.expect(".screen", "loss: 0.5")
        page.click("#pause")
        page.click("#resume", times=2)
        page.expect("h1 .state", "running")
        monkey.gate().open()
        page.expect(".screen", "the end")
        page.type("3")
        page.click("#entries .named", "result.txt")
        page.expect("#preview", "kept")
        page.type("gm")
        page.expect(".gpu", "Free", "Free", "Another process")
        assert page.run("return window.faults.map(String)") == []
