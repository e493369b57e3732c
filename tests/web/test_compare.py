"""A sweep's page, and the diff of two jobs."""

import itertools
import json
import re

import pytest
from playwright.sync_api import expect

from monkey.agent.site.layout import Site
from monkey.core.results.comparison import Comparison
from monkey.core.results.tables import Runs
from monkey.spec.sweeps.plan import Goal
from monkey.web.compare.board import Board, Field
from monkey.web.compare.coordinates import axis
from monkey.web.compare.filters import value_of
from monkey.web.compare.standings import standings
from monkey.web.compare.view import View
from tests.web.visitor import drag_between


def test_a_sweep_is_ranked_drawn_and_brushed(page, sweep):
    page.goto("/sweeps")
    expect(page.locator(f"#row-{sweep['id']}")).to_contain_text("accuracy 0.74")
    page.locator(f"#row-{sweep['id']} .named").click()
    expect(page.locator("#tally")).to_have_text("6 succeeded")
    scores = page.locator("#leaderboard tr:visible td.strong")
    expect(scores).to_have_text(["0.74", "0.73", "0.7", "0.65", "0.6", "0.45"])
    expect(page.locator("#curves .trace")).to_have_count(6)
    plot = page.locator("#curves .plot").bounding_box()
    page.mouse.move(plot["x"] + plot["width"] - 1, plot["y"] + 1)
    expect(page.locator(".tip")).to_contain_text(re.compile("lr=0.02 width=2.*0.74 +at step 3"))
    expect(page.locator("#curves .x")).to_have_text(["1", "2", "3"])
    page.mouse.down()
    page.mouse.move(plot["x"] + plot["width"] * 0.4, plot["y"] + 1)
    page.mouse.up()
    expect(page.locator("#curves .x")).to_have_text(["2"])
    page.get_by_role("button", name="Zoom out").click()

    expect(page.locator(".axis b")).to_have_text(["lr", "width", "accuracy"])
    box = page.locator(".axis").first.bounding_box()
    page.mouse.move(box["x"] + 14, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + 14, box["y"] + box["height"] / 4)
    page.mouse.up()
    expect(scores).to_have_text(["0.6", "0.45"])  # lr=0.3
    expect(page.locator("#curves .trace:not(.dim)")).to_have_count(2)
    for ticked in (2, 0):
        page.get_by_label("Select all").click()
        expect(page.locator("[data-job]:checked")).to_have_count(ticked)
    page.mouse.click(box["x"] + 14, box["y"] + box["height"] - 5)
    expect(scores).to_have_count(6)

    page.get_by_label("Metric", exact=True).select_option("loss")
    expect(scores).to_have_text(["0.35333", "0.37333", "0.43333", "0.53333", "0.63333", "0.93333"])
    expect(page.locator("#curves h2")).to_have_text("loss")
    expect(page.locator("#leaderboard tbody tr").first).to_have_class(re.compile("c1"))  # it was second, and keeps that


def test_a_brush_goes_with_its_axis(monkey, page):
    printed = ["loss: 1 accuracy: 0.5", "loss: 2"]
    jobs = [monkey.run("sh", "-c", f"echo {line}", f"--n={n}") for n, line in enumerate(printed)]
    page.goto(f"/compare?job={jobs[0]}&job={jobs[1]}&metric=loss")
    axis, rows = page.locator(".axis[data-name=loss]"), page.locator("#leaderboard tbody tr:visible")
    axis.drag_to(axis, source_position={"x": 14, "y": 1}, target_position={"x": 14, "y": 60})
    expect(rows).to_have_count(1)
    page.get_by_label("Metric", exact=True).select_option("accuracy")
    expect(rows).to_have_count(2)


def test_two_selected_jobs_are_diffed(monkey, page):
    for value in ("1", "2"):
        monkey.write("model.py", f"same = 0\nlayers = {value}\n")
        monkey.run("sh", "-c", f"echo loss: 0.{value}", f"--depth={value}", "--width=8")
    page.goto(f"/?project={monkey.project.name}&sort=created")
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Diff").click()
    expect(page.locator("tr", has=page.get_by_text("depth", exact=True)).locator("td")).to_have_text(
        ["depth", "1", "2"]
    )
    expect(page.get_by_text("width", exact=True)).to_have_count(0)
    expect(page.locator(".patch .removed").last).to_have_text("-layers = 1")
    expect(page.locator(".patch .added").last).to_have_text("+layers = 2")


def test_a_drag_between_labels_takes_their_values_and_outlasts_new_trials_and_a_diff(monkey, page):
    work = f"[ {{lr}} != 0.1 ] || {monkey.gate().wait}; [ {{lr}}{{seed}} != 0.0012 ] && echo accuracy: {{lr}}{{seed}}1"
    sweep = monkey("sweep", "-P", "lr=0,0.0001,0.001,0.1", "-P", "seed=1,2", work).stdout.strip()
    page.goto(f"/sweeps/{sweep}")
    expect(page.locator("#tally")).to_contain_text(re.compile(r"5 succeeded\s+1 failed"))
    drag_between(page, "lr", "0.001", "0.0001")
    scores = page.locator("#leaderboard td.strong")
    expect(scores).to_have_text(["0.00111", "0.000121", "0.000111", "-"])  # The last one crashed.
    expect(page.locator("#matches")).to_have_text("4 of 8 match")
    expect(page.locator(".coordinates a:not([data-filtered])")).to_have_count(4)
    drag_between(page, "accuracy", "no result", "no result")
    expect(page.locator("#leaderboard tbody .state")).to_have_text(["failed"])
    page.get_by_role("link", name="accuracy no result").click()

    monkey.gate().open()
    expect(page.locator("#tally")).to_contain_text("7 succeeded")
    expect(page.locator("#leaderboard td.rank")).to_have_text(["5", "6", "7", "8"])
    for index in (0, 1):
        page.locator("[data-job]").nth(index).check()
    page.get_by_role("button", name="Diff").click()
    expect(page.get_by_role("heading", name="What differs")).to_be_visible()
    for again in (page.go_back, page.reload):
        again()
        expect(scores).to_have_text(["0.00111", "0.000121", "0.000111", "-"])
        expect(page.locator("[data-job]:checked")).to_have_count(2)
        expect(page.locator(".brush")).to_have_count(1)


def test_every_page_names_the_winner_by_the_sweeps_goal(monkey, page):
    work = "echo val_acc: 0.{n} size: $(({n} / 2)); [ {n} != 1 ]"  # The smallest failed, and the next two are level.
    made = monkey.sweep("-P", "n=1..4", "--minimize", "size", work)
    monkey("wait", made["id"], status=1)
    order = [made["jobs"][index][-3:] for index in (1, 2, 3, 0)]
    ticked = "&".join(f"job={job}" for job in made["jobs"])
    for address in (f"/compare?job={made['id']}", f"/compare?{ticked}", f"/sweeps/{made['id']}"):
        page.goto(address)
        expect(page.locator("tbody .named .letters")).to_have_text(order)
    page.get_by_role("link", name="All 4 in the job list").click()
    expect(page.locator("#filters")).to_be_visible()
    expect(page.locator("tbody .named .letters")).to_have_text(order)
    page.goto("/sweeps")
    expect(page.locator(f"#row-{made['id']}")).to_contain_text(f"size 1 {order[0]}")


def test_a_goal_that_nobody_reported_and_one_number_for_all_are_pointed_out(monkey, page):
    made = monkey.sweep("-P", "n=1,2", "--maximize", "acuracy", "echo loss: {n} accuracy: 0.5")
    monkey("wait", made["id"])
    page.goto(f"/sweeps/{made['id']}")
    expect(page.locator("#reason")).to_contain_text("No trial reported acuracy; they report accuracy, loss.")
    expect(page.locator("#leaderboard [aria-sort]")).to_have_count(0)
    page.get_by_label("Metric", exact=True).select_option("loss")
    expect(page.locator("#leaderboard td.strong")).to_have_text(["1", "2"])
    same = monkey.sweep("-P", "n=1,2", "echo accuracy: 0.5 # {n}")["id"]
    page.goto(f"/sweeps/{same}")
    expect(page.locator("#reason")).to_contain_text(re.compile("the same accuracy, 0.5.*loaded a saved model"))


def test_close_numbers_long_names_and_other_code_are_told_apart(monkey, page):
    jobs = []
    for end, value in (("a", 0.0001234567), ("b", 0.0001234589), ("c", 0.5)):
        lines = [json.dumps({"step": step, "loss": value, "tokens": 1234567 + step}) for step in range(30)]
        monkey.write("made", "\n".join(lines) + "\n")
        name = "a-long-name-that-goes-on-" * 3 + end
        jobs.append(monkey.run("--name", name, "sh", "-c", "cat made >> $MONKEY_METRICS", f"--data={name}/{'x' * 40}"))
    monkey("rm", jobs[2])
    page.goto("/compare?" + "&".join(f"job={job}" for job in jobs))
    expect(page.locator("#reason")).to_contain_text(re.compile(f"no such job now: {jobs[2]}.*2 versions", re.S))
    expect(page.locator("td.code")).to_have_text([monkey.info(job)["snapshot"][:7] for job in jobs[:2]])
    expect(page.locator("td.strong")).to_have_text(["0.000123457", "0.000123459"])
    for address in (page.url, f"/?project={monkey.project.name}&sort=created"):
        page.goto(address)
        expect(page.locator("td.lead .name")).to_have_text([re.compile("on-a$"), re.compile("on-b$")])
        expect(page.locator("td.number", has_text="xxx")).to_have_text([re.compile("on-a/"), re.compile("on-b/")])
        assert page.evaluate("[...document.querySelectorAll('td')].every((td) => td.scrollWidth <= td.clientWidth)")
    page.goto(f"/diff?job={jobs[0]}&job={jobs[1]}")
    expect(page.locator("tr", has_text="loss").locator("td")).to_have_text(["loss", "0.000123457", "0.000123459"])
    page.goto(f"/jobs/{jobs[0]}")
    chart = page.locator("#curves .card", has_text="tokens")
    expect(chart.locator(".caption b")).to_have_text("1234596")
    chart.locator(".plot").hover(position={"x": 1, "y": 50})
    expect(page.locator(".tip")).to_contain_text("1234567")


def ticks_of(kind, values):
    made = axis(f"{kind}:x", "x", [value_of({f"{kind}s": {"x": value}}, f"{kind}:x") for value in values])
    heights = sorted(made.ticks)
    assert all(lower - upper >= 5.5 for upper, lower in itertools.pairwise(heights)), "labels overlap"
    return [made.ticks[height] for height in heights]


@pytest.mark.parametrize(
    ("kind", "values", "ticks"),
    [
        ("param", ["1e-3", "0.1", "0", "0.0001", "0.001"], ["0.1", "0.001", "0.0001", "0"]),
        ("param", ["0", "100", None], ["100", "0", "not set"]),
        ("param", ["sgd", "none", "10", "9"], ["sgd", "none", "10", "9"]),
        ("param", [True, False], ["true", "false"]),
        ("param", [0.0001234567, 0.0001234589], ["0.0001234589", "0.0001234567"]),
        ("param", range(1, 51), ["50", "38", "26", "13", "1"]),
        ("param", range(1, 4002), ["4,001", "3,000", "2,000", "1,000", "1"]),
        ("param", [10 ** (n / 5) for n in range(21)], ["10,000", "1,000", "100", "10", "1"]),
        ("metric", [2.0, 1.0, "NaN", 1e308], ["2", "1.75", "1.5", "1.25", "1", "no result"]),
        ("metric", [0, 0.1, 0.2, 0.3, 1e9], ["1000000000", "0.3", "0.2", "0.1", "0"]),
        ("metric", [5, 5], ["5"]),
    ],
)
def test_an_axis_suits_its_values(kind, values, ticks):
    assert ticks_of(kind, values) == ticks


def field_of_a_large_sweep(folder, view):
    trials = [
        {"id": str(n), "state": "queued", "sweep": None, "params": {"n": str(n)}, "metrics": {}} for n in range(3000)
    ]
    for trial in trials[:500]:
        trial.update(state="running", metrics={"loss": int(trial["id"])})
    runs = Runs(Comparison(trials, ["loss"], Goal("loss", maximize=False), None, None, []), Site(str(folder)))
    return runs, Field.of(runs, view)


def test_a_large_sweep_draws_its_results_and_not_its_queue(tmp_path):
    runs, field = field_of_a_large_sweep(tmp_path, View())
    shown = standings(Board(runs, field, [], runs, field.query, field.table), View())
    assert [int(trial["id"]) for trial in shown["drawn"]] == [*range(100), *range(100, 500, 2)]


def test_a_filter_finds_its_matches_among_all_trials(tmp_path):
    _, field = field_of_a_large_sweep(tmp_path, View.parse({"param:n": ["[351, 650]", "2999"]}))
    assert [int(trial["id"]) for trial in field.matches] == [*range(351, 651), 2999]
