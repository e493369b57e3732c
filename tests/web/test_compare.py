"""A sweep's page, and the diff of two jobs."""

import re

import pytest
from playwright.sync_api import expect

from monkey.web.coordinates import axis
from monkey.web.pages.compare import _standings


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


@pytest.mark.parametrize(
    ("values", "ticks", "logarithmic"),
    [
        (["1e-3", "0.1", "0.01"], ["0.1", "0.01", "0.001"], True),
        (["0", "100", None], ["100", "0", "none"], False),
        (["sgd", "adam", "1"], ["1", "adam", "sgd"], False),
        ([True, False], ["false", "true"], False),
        (["5", "5"], ["5"], False),
    ],
)
def test_an_axis_suits_its_values(values, ticks, logarithmic):
    made = axis("name", values)
    assert ([made.ticks[height] for height in sorted(made.ticks)], made.logarithmic) == (ticks, logarithmic)


def test_an_even_grid_has_a_plain_scale():
    made = axis("n", [str(n) for n in range(1, 4002)])
    assert list(made.ticks.values()) == ["1", "1,001", "2,001", "3,001", "4,001"]


def test_a_large_sweep_draws_its_results_and_not_its_queue():
    trials = [{"id": n, "state": "running", "params": {"n": str(n)}, "metrics": {}} for n in range(3000)]
    for trial in trials[:500]:
        trial["metrics"]["loss"] = trial["id"]
    drawn = [trial["id"] for trial in _standings(trials, None, "", "")["drawn"]]
    assert drawn == [*range(100), *range(100, 500, 2)]


def test_a_result_that_diverged_is_below_the_axis():
    best, worst, diverged, overflowed = axis("loss", [2.0, 1.0, "NaN", 1e308], is_result=True).heights
    assert best < worst < diverged == overflowed
