"""Best steps, means over seeds and exports. The page, its exports and the commands must give the same."""

import html
import re
import shlex
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from monkey.agent.site.layout import Site
from monkey.core.results.comparison import Comparison
from monkey.core.results.tables import Runs, tabulate
from monkey.spec.results.query import Query
from monkey.web.compare.reader import Kept, KeptRuns
from tests.web.visitor import dashboard, drag_between

OURS = "<b>&ours"
# `base` is ahead at the end, and the other method at its best. One trial fails, and one has only NaN.
TRAIN = """
[ "$*" != "base 2 3" ] || exit 1
awk -v base=$([ "$1" = base ]; echo $((1 - $?))) -v lr=$2 -v seed=$3 'BEGIN {
  split(base ? "60 70 80" : "60 90 50", curve)
  for (epoch = 1; epoch <= 3; epoch++) {
    value = (curve[epoch] + seed - (base ? 5 * lr : 15 - 5 * lr)) / 100
    print "epoch: " epoch " val_acc: " (!base && lr seed == 13 ? "nan" : value) " test_acc: " value - 0.1
  }
}'
"""
PAPER = "at=max:val_acc&mean_over=seed&best_over=lr"


@pytest.fixture(scope="module")
def seeds(_shared, tmp_path_factory):
    _shared.project = tmp_path_factory.mktemp("seeds")
    _shared.write("train.sh", TRAIN)
    values = ["-P", f"method=base,{OURS}", "-P", "lr=1,2", "-P", "seed=1..3"]
    made = _shared.sweep(*values, "sh", "train.sh", "{method}", "{lr}", "{seed}")
    _shared("wait", made["id"], status=1)
    return made["id"]


def rows_of(page):
    return [row.locator("td.result").all_inner_texts() for row in page.locator("#leaderboard tbody tr").all()]


def saved(page, name):
    with page.expect_download() as download:
        page.locator("#exports").get_by_role("link", name=name, exact=True).click()
    return Path(download.value.path()).read_bytes()


def words_of(page, which):
    return shlex.split(page.locator(f"#{which}-command").inner_text())[1:]


def choose(page, menu, value):
    page.locator("summary", has_text=menu).click()
    page.locator(".menu[open]").get_by_label(value).check()
    page.keyboard.press("Escape")


def test_the_controls_lead_from_trials_to_a_papers_table_and_the_address_keeps_it(monkey, page, seeds):
    page.goto(f"/sweeps/{seeds}")
    expect(page.locator("#reason")).to_contain_text(re.compile("The winners differ.*0.88.*0.78"))
    expect(page.locator("#leaderboard th").filter(has_text="val_acc")).to_have_text(["val_acc", "max(val_acc)"])
    assert rows_of(page)[0] == ["0.78", "0.78", "0.68", "3"]
    page.get_by_label("Step", exact=True).select_option("max:val_acc")
    expect(page.locator("#leaderboard td.strong").first).to_have_text("0.88")
    assert rows_of(page)[0] == ["0.88", "0.48", "0.78", "2", "epoch 2"]

    choose(page, "Mean over", "seed")
    expect(page.locator("#leaderboard .doubt")).to_have_text(["1 NaN", "1 failed"])
    expect(page.locator("#curves .band")).to_have_count(4)
    choose(page, "Best over", "lr")
    expect(page.locator("#curves .band")).to_have_count(2)
    page.reload()
    expect(page.locator("#reason")).to_contain_text("The means leave out 2 of 12 jobs")
    rows = rows_of(page)
    assert [row[:3] for row in rows] == [[OURS, "2", "0.870 ± 0.010"], ["base", "1", "0.770 ± 0.010"]]
    printed = monkey(*words_of(page, "compare")).stdout.splitlines()[1:]
    assert [re.split(" {2,}", line.strip()) for line in printed] == rows

    plot = page.locator("#curves .plot")
    plot.hover(position={"x": plot.bounding_box()["width"] / 2, "y": 1})
    expect(page.locator(".tip")).to_have_text(re.compile(rf"method={OURS} lr=2\s*0.87 ± 0.01 \(n=3\) at epoch 2"))
    page.get_by_role("link", name="3 jobs").first.click()
    expect(page.locator("#leaderboard td.strong")).to_have_text(["0.88", "0.87", "0.86"])


def test_what_is_exported_is_what_the_shown_commands_give_with_filters_too(monkey, page, seeds):
    page.goto(f"/sweeps/{seeds}?{PAPER}&column=test_acc&curve=test_acc&scale=log")
    drag_between(page, "seed", "1", "2")
    expect(page.locator("#matches")).to_have_text("8 of 12 match")
    assert [row[2] for row in rows_of(page)] == ["0.7650 ± 0.0071", "0.6650 ± 0.0071"]
    for name in ("Markdown", "CSV", "LaTeX"):
        printed = monkey(*words_of(page, "compare"), "--format", name.lower()).stdout
        assert saved(page, name).decode().splitlines() == printed.splitlines()
    monkey(*words_of(page, "plot"))
    assert saved(page, "PDF") == (monkey.project / "figure.pdf").read_bytes()


def test_the_bands_are_those_of_monkey_plot(monkey, site, seeds):
    (chart,) = site.get(f"/data/bands?job={seeds}&mean_over=seed&name=val_acc").json()
    lines = monkey.json("plot", seeds, "val_acc", "--mean-over", "seed")["lines"]
    drawn = [(line["x"], line["y"], line["band"]["std"], line["band"]["n"]) for line in chart["lines"]]
    assert drawn == [(line["steps"], line["mean"], line["std"], line["n"]) for line in lines]
    assert len(drawn) == 4


@pytest.mark.parametrize("view", ["metric=test_acc&best=lowest", "at=max:val_acc&best_over=lr", "param:lr=2&at=last"])
def test_a_table_of_jobs_is_exported_in_the_order_of_the_page(monkey, site, seeds, view):
    shown = site.get(f"/sweeps/{seeds}?{view}").text
    command = html.unescape(re.search('id="compare-command">(.*?)<', shown)[1])
    exported = site.get(f"/export/table.csv?job={seeds}&{view}").text.splitlines()
    assert exported == monkey(*shlex.split(command)[1:], "--csv").stdout.splitlines()
    assert [line.partition(",")[0] for line in exported[1:]] == re.findall('data-job="(.*?)"', shown)


def test_a_view_that_cannot_be_shown_says_why_and_can_be_undone(page, site, seeds):
    page.goto(f"/sweeps/{seeds}?mean_over=sed")
    expect(page.locator("#mistake")).to_contain_text("Did you mean seed?")
    page.locator("summary", has_text="Mean over").click()
    page.get_by_label("sed", exact=True).click()
    expect(page.locator("#mistake")).to_have_count(0)
    assert "Did you mean" in site.get(f"/export/table.md?job={seeds}&mean_over=sed", 400).json()["error"]
    nobody = urlencode({"param:method": '"none"'})
    assert "No job passes" in site.get(f"/sweeps/{seeds}?{PAPER}&{nobody}").text
    assert "No job is in view" in site.get(f"/export/table.md?job={seeds}&{nobody}", 400).json()["error"]


def test_the_list_of_sweeps_names_the_winner_by_a_goal_of_the_best_value(monkey, site):
    made = monkey.sweep("-P", "n=1,2", "--maximize", "max(acc)", "echo acc: 0.$((4 * {n})); echo acc: 0.$((4 - {n}))")
    monkey("wait", made["id"])
    for _ in range(2):  # The second answer is a remembered one.
        shown = site.get(f"/sweeps?q={made['id']}").text
        assert re.search(rf'max\(acc\)</span> <b>0.8</b> <a class="letters" href="/jobs/{made["jobs"][1]}"', shown)


def test_without_matplotlib_the_page_says_how_to_get_it(alone, page):
    alone.write("hidden/matplotlib.py", "raise ImportError")
    alone.env["PYTHONPATH"] = str(alone.project / "hidden")
    job = alone.run("echo loss: 1")
    own = dashboard(alone, "--port", 0)
    page.goto(own.link)
    page.goto(f"{own.origin}/compare?job={job}")
    page.get_by_role("link", name="PNG").click()
    expect(page.locator("#toasts .failed")).to_contain_text("Figures need matplotlib. Install it with")


def test_a_refresh_reads_only_the_curves_that_have_changed(tmp_path, monkeypatch):
    site, kept, read = Site(str(tmp_path)), Kept(), []
    monkeypatch.setattr(Runs, "curves", lambda _, job, names: read.append(job["id"]) or {})
    jobs = [{"id": name, "state": "succeeded", "sweep": None, "params": {}, "metrics": {"acc": 1}} for name in "abc"]

    def refresh():
        compared = Comparison([dict(job) for job in jobs], ["acc"], None, None, None, [])
        tabulate(KeptRuns(compared, site, {name: [(name, 1)] for name in "abc"}, kept=kept), Query(at="max:acc"))

    refresh()
    refresh()
    assert read == ["a", "b", "c"]
    jobs[0]["metrics"] = {"acc": 2}
    stream = Path(site.launch("c").stream_path(1, 0, "metrics"))
    stream.parent.mkdir(parents=True)
    stream.write_text("\n")
    refresh()
    assert read[3:] == ["a", "c"]
