"""The list of jobs, in a browser."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.harness import until
from tests.web.visitor import dashboard

HOLD_PAGES = """() => {
    const real = fetch;
    window.fetch = (url, options) => (url === location.href ? new Promise(() => {}) : real(url, options));
}"""


def column(page, heading):
    return page.locator(f"//tbody//td[count(//th[.='{heading}']/preceding-sibling::th) + 1]")


def test_sorting_searching_and_columns_live_in_the_address(page, sweep):
    page.goto("/")
    page.get_by_label("Project", exact=True).select_option("grid")
    expect(page.locator("tbody tr")).to_have_count(6)
    page.get_by_role("link", name="lr", exact=True).click()
    expect(column(page, "lr")).to_have_text(["0.02", "0.02", "1e-1", "1e-1", "0.3", "0.3"])
    page.get_by_title("Sort by lr").click()  # its name now has an arrow, and a job's letters may hold "lr"
    page.get_by_label("Search jobs").press_sequentially("width=2 loss<0.6")
    expect(column(page, "lr")).to_have_text(["1e-1", "0.02"])
    expect(page.get_by_label("Search jobs")).to_be_focused()
    page.get_by_text("Columns").click()
    page.get_by_label("accuracy").click()
    expect(page.locator("thead")).not_to_contain_text("accuracy")

    page.reload()
    expect(column(page, "lr")).to_have_text(["1e-1", "0.02"])
    expect(page.locator("thead")).not_to_contain_text("accuracy")
    page.go_back()
    expect(column(page, "accuracy")).to_have_text(["0.7", "0.74"])
    page.get_by_role("link", name="Failed").click()
    expect(page.get_by_text("No job matches")).to_be_visible()


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("q=lr=0.1", 2),  # it was typed as 1e-1
        ("q=lr != 0.1", 4),
        ("q=TRAIN.SH accuracy>=0.7", 3),
        ("q=lr== 0.1 loss< 9", 2),
        ("q=Succeeded localhost", 6),
        ("q=%", 0),
        ("q=' OR 1=1 --", 0),
        ('q="a\\"b"<1', 0),
        ("provider=lab", 0),
        ("provider=local&state=succeeded&sort=-runtime", 6),
        ('sort=metric:"].[&page=0', 6),
        ("sort=cost&page=99999999999999999999", 0),
    ],
)
def test_searches(site, sweep, query, count):
    assert site.get(f"/?project=grid&{quote(query, safe='=&')}").text.count('<tr id="row-') == count


def test_a_name_means_the_parameter_before_the_metric(monkey, page):
    for given, decayed in (("0.001", 0.00025), ("0.004", 0.001)):
        monkey.run("sh", "-c", f"""echo '{{"lr": {decayed}}}' >> $MONKEY_METRICS""", "--lr", given)
    page.goto(f"/?project={monkey.project.name}")
    search = page.get_by_label("Search jobs")
    for typed, given, decayed in (("lr=0.001", "0.001", "0.00025"), ("metric:lr=0.001", "0.004", "0.001")):
        search.fill(typed)
        expect(column(page, "lr")).to_have_text([given])
        expect(column(page, "metric:lr")).to_have_text([decayed])
    search.fill("loss<abc")
    expect(page.locator("#mistake")).to_contain_text("no finite number")
    expect(search).to_be_focused()


def test_the_question_before_a_cancel_names_the_jobs(monkey, page):
    first, *others = (monkey.submit("--name", name, monkey.gate().wait) for name in ("alpha", "beta", "beta"))
    page.goto(f"/?project={monkey.project.name}")
    page.get_by_label(f"Select {first}").check()
    page.get_by_label("Search jobs").fill("name=beta")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Select all").check()
    expect(page.locator("#selection b")).to_have_text("3 selected, 1 not in view")
    page.get_by_role("button", name="Cancel", exact=True).click()
    named = [f"{first} alpha (not in view)", *(f"{job} beta" for job in others[::-1])]
    expect(page.locator("#confirm li")).to_have_text(named)


def test_back_returns_to_the_place_and_the_ticks(page, sweep):
    page.set_viewport_size({"width": 800, "height": 260})
    page.goto("/?project=grid")
    page.locator("[data-job]").last.check()
    place = "[scrollY, document.querySelector('#list').scrollTop]"
    before = page.evaluate(place)
    assert before[1] > 0
    page.locator("tbody .named").last.click()
    expect(page.locator("#attempts")).to_be_attached()
    page.go_back()
    expect(page.locator("[data-job]").last).to_be_checked()
    until(lambda: page.evaluate(place) == before, "the same place")


def test_pruned_trials_are_counted_and_listed_apart_from_cancelled_ones(monkey, page):
    work = f"[ {{n}} = 1 ] || {monkey.gate().wait}; for n in 1 2 3; do echo step: $n score: -{{n}}; done"
    work += "; [ {n} = 1 ] || sleep 600"
    made = monkey.sweep("-P", "n=1..3", "--maximize", "score", "--pruner", "asha", "--max-parallel", 1, work)
    monkey("cancel", made["jobs"][2])
    monkey.gate().open()
    monkey("wait", made["id"], status=1)
    for state, trial in (("pruned", 1), ("cancelled", 2)):
        page.goto(f"/sweeps/{made['id']}")
        page.get_by_role("link", name=f"1 {state}").click()
        expect(page.locator(".chips [aria-current]")).to_have_text(f"{state.title()} 1")
        expect(page.locator("tbody .named .letters")).to_have_text([made["jobs"][trial][-3:]])


def test_a_wrong_address_is_explained(site):
    for path, status, said in [
        ("/jobs/nothing", 404, "There is no job"),
        ("/sweeps/nothing", 404, "There is no"),
        ("/nowhere", 404, "There is no such page"),
        ("/?state=done", 400, "Its state is one of queued"),
        ("/?sort=secrets", 400, "cannot be sorted"),
        ("/compare", 400, "No jobs are chosen"),
        ("/compare?job=nothing", 404, "There is no job"),
    ]:
        assert said in site.get(path, status, Accept="text/html").text


def test_new_jobs_appear_and_many_are_steered_at_once(monkey, page):
    page.goto(f"/?project={monkey.project.name}")
    monkey("sweep", "-P", "n=1,2", f"{monkey.gate().wait} # {{n}}")
    states = page.locator("tbody .state")
    expect(states).to_have_text(["running"] * 2)

    def act(verb, *expected):
        page.get_by_role("button", name=verb, exact=True).click()
        if verb == "Cancel":
            page.get_by_role("button", name="Yes, cancel").click()
        expect(states).to_have_text(list(expected))
        expect(page.locator("#selection")).to_be_hidden()

    page.locator("[data-job]").first.check()
    expect(page.get_by_role("button", name="Retry")).to_be_disabled()
    act("Pause", "paused", "running")
    for verb, state in [("Resume", "running"), ("Cancel", "cancelled"), ("Retry", "running")]:
        page.get_by_label("Select all").check()
        act(verb, state, state)
    monkey.gate().open()
    expect(states).to_have_text(["succeeded"] * 2)


def test_a_button_works_while_the_page_is_slow_to_show_the_last(monkey, page):
    monkey.submit(monkey.gate().wait)
    page.goto(f"/?project={monkey.project.name}")
    page.evaluate(HOLD_PAGES)
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#selection")).to_be_hidden()
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Cancel", exact=True).click()
    expect(page.get_by_role("button", name="Yes, cancel")).to_be_visible()


def test_a_refresh_does_not_overtake_a_visit(page):
    page.goto("/")
    title_once_there = """async () => {
        const { go, refresh } = await import(document.querySelector("link[href$='navigation.js']").href);
        go("/sweeps");
        refresh();
        await go("/machines");
        return document.title;
    }"""
    assert page.evaluate(title_once_there) == "Machines · Monkey"


def test_a_ticked_job_that_has_ended_meanwhile_is_passed_over(monkey, site, sweep):
    running = monkey.submit(monkey.gate().wait)
    both = [sweep["jobs"][0], running]
    assert site.post("/actions/pause", jobs=both).status == 409
    assert site.post("/actions/pause", jobs=both, selection=True).json() == {"jobs": [running]}
    monkey.until_state(running, "paused")


def test_the_keyboard_is_enough(page, sweep):
    page.goto("/?project=grid")
    page.keyboard.press("/")
    page.keyboard.type("width=1")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .named").first).to_be_focused()
    expect(page.locator("tbody tr")).to_have_count(3)
    for key in "xjxc":
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("2 jobs compared")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Attempt 1 succeeded")).to_be_visible()
    page.keyboard.press("4")
    expect(page.get_by_role("link", name="train.sh", exact=True)).to_be_visible()
    page.keyboard.type("gm")
    expect(page).to_have_title(re.compile("Machines"))


def test_an_open_page_outlives_the_core(alone, page):
    page.goto(dashboard(alone).link)
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.evaluate("window.neverReloaded = true")
    alone.kill_core()
    expect(page.get_by_role("alert")).to_contain_text("The core does not answer")
    job = alone.submit("true")
    expect(page.locator(f"#row-{job} .state")).to_have_text("succeeded")
    expect(page.get_by_role("alert")).to_be_hidden()
    assert page.evaluate("window.neverReloaded")


def test_every_page_fits_a_phone_in_both_themes(page, sweep):
    first, second = sweep["jobs"][:2]
    page.set_viewport_size({"width": 360, "height": 700})
    tabs = [f"/jobs/{first}{tab}" for tab in ("", "/log", "/outputs", "/code?path=train.sh", "/settings")]
    for path in ["/", "/sweeps", f"/sweeps/{sweep['id']}", "/machines", f"/diff?job={first}&job={second}", *tabs]:
        page.goto(path)
        assert page.locator("main").is_visible() and not re.match("Not found|Cannot", page.title()), path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path

    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert brightness() > 200
    page.evaluate("delete localStorage.theme")
