"""Tags, notes, and names in addresses."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)> it's"


def add_tags(page, button, text):
    page.get_by_role("button", name=button, exact=True).click()
    page.get_by_role("textbox", name="Tags to add").fill(text)
    page.keyboard.press("Enter")


def write_note(page, text):
    page.get_by_role("button", name="Add a note").click()
    page.get_by_role("textbox", name="Note").fill(text)
    page.get_by_role("button", name="Save").click()


def test_a_job_is_tagged_noted_and_found_by_either(monkey, page):
    job, other = monkey.run("--name", "labelled-one", "true"), monkey.run("true")
    page.goto("/jobs/labelled-one")
    add_tags(page, "Add tags", "x" * 101)
    expect(page.locator("#add-tags .notice")).to_contain_text("cannot be a tag")
    page.get_by_role("textbox", name="Tags to add").fill(f"draft, {MARKUP}")
    page.keyboard.press("Enter")
    page.get_by_label("Remove the tag draft").click()
    expect(page.locator("#labels .label a")).to_have_text([MARKUP])
    write_note(page, f"{MARKUP}\nwarmup was off")
    expect(page.locator("#note")).to_have_text(f"{MARKUP} warmup was off")
    assert [monkey.info(job)[key] for key in ("tags", "note")] == [[MARKUP], f"{MARKUP}\nwarmup was off"]

    page.locator("#labels .label a").click()
    expect(page.locator("tbody .named .letters")).to_have_text([job[-3:]])
    expect(page.locator("td.labelled")).to_have_text(f"{MARKUP} {MARKUP} warmup was off")
    page.goto(f"/?project={monkey.project.name}&sort=created")
    page.get_by_label("Select all").check()
    add_tags(page, "Tag", "both")
    expect(page.locator("td.labelled .label")).to_have_text([MARKUP, "both", "both"])
    assert monkey.info(other)["tags"] == ["both"]
    page.get_by_label("Search jobs").fill("warmup")
    expect(page.locator("tbody .named .letters")).to_have_text([job[-3:]])


def test_a_sweep_is_tagged_noted_and_found_by_either(monkey, page, sweep):
    made = monkey.sweep("--name", "labelled-sweep", "-P", "n=1,2", "true # {n}")
    page.goto("/sweeps/labelled-sweep")
    add_tags(page, "Add tags", "table 1")
    write_note(page, "Reviewer two asked")
    expect(page.locator("#note")).to_be_visible()
    page.locator("#labels .label a").click()
    expect(page.locator("td.labelled")).to_have_text(["table 1 Reviewer two asked"])
    page.goto("/sweeps?q=reviewer")
    expect(page.locator("tbody .named .letters")).to_have_text([made["id"][-3:]])
    page.goto("/?sweep=labelled-sweep")
    expect(page.locator("td.labelled")).to_have_text(["table 1"] * 2)


def test_a_name_that_two_jobs_have_lists_both_and_is_not_taken_for_gone(monkey, site, sweep):
    twins = [monkey.run("--name", "twin", "true") for _ in range(2)]
    for address in ("/jobs/twin", f"/compare?job={sweep['id']}&job=twin"):
        assert all(job in site.get(address, 400).json()["error"] for job in twins)


def test_a_jobs_page_names_the_trial_that_it_took_as_the_best(monkey, page):
    sweep = monkey.sweep("--maximize", "score", "-P", "n=1,2", "echo score={n}; touch model")
    job = monkey.run("--data", f"model=best:{sweep['id']}/model", "true")
    page.goto(f"/jobs/{job}/settings")
    expect(page.locator("#settings")).to_contain_text(f"{sweep['jobs'][1]}, the best trial of {sweep['id']} by score")
