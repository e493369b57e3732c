"""One job's page, and the page of machines."""

import re
from datetime import datetime, timedelta, timezone
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.e2e.hosts import WAIT
from tests.harness import until

RESUMING = """
step=$(cat saved/step 2> /dev/null || echo 0)
for step in $(seq $((step + 1)) $((step + 3))); do echo "step: $step loss: 0.$((9 - step))"; done
echo $step > saved/step
python3 -c 'import monkey; monkey.checkpoint()'
echo "ready on attempt $MONKEY_ATTEMPT"
sleep 600
"""
HOSTILE = "<img src=x onerror=alert(1)>"


def test_a_job_is_paused_resumed_moved_cancelled_and_rerun(monkey, page, site):
    job = monkey.submit("--persist", "saved", RESUMING)
    page.goto(f"/jobs/{job}")
    log, state = page.locator(".screen"), page.locator("h1 .state")
    expect(log).to_contain_text("ready on attempt 1")
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Resume").click()
    expect(log).to_contain_text("ready on attempt 2")
    page.get_by_text("Move", exact=True).click()
    page.get_by_role("button", name="lab").click()
    expect(log).to_contain_text(re.compile("attempt 1.*restored the files of the last checkpoint.*ready on attempt 3"))
    expect(page.locator(".attempts li")).to_contain_text(
        ["Submitted", re.compile("1 interrupted.*paused", re.S), re.compile("2 interrupted.*moved", re.S), "lab / h1"]
    )

    chart = page.locator("#curves .card", has_text="loss")
    expect(chart.locator(".caption b")).to_have_text("0")
    expect(chart.locator(".origin")).to_have_text("guessed from the output: step: 9 loss: 0.0")
    expect(chart.locator(".mark")).to_have_count(2)
    assert chart.locator(".mark").last.get_attribute("title") == "attempt 2: moved"
    (line,) = site.get(f"/data/curves?job={job}&name=loss").json()[0]["lines"]
    assert line["y"] == [0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0]
    assert [mark["x"] for mark in line["marks"]] == [3, 6]

    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Leave it").click()
    assert monkey.info(job)["state"] == "running"
    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Yes, cancel").click()
    expect(state).to_have_text("cancelled")
    page.get_by_role("button", name="Rerun").click()
    expect(page.get_by_role("link", name=f"rerun of {job[-3:]}")).to_be_visible()
    assert monkey.info(page.url.rpartition("/")[2])["rerun_of"] == job


def test_a_double_click_counts_once(monkey, page):
    job = monkey.submit(monkey.gate().wait)
    monkey("pause", job)
    page.goto(f"/jobs/{job}")
    asked = []
    page.on("request", lambda sent: sent.method == "POST" and asked.append(urlsplit(sent.url).path))
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Pause").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("h1 .state")).to_have_text("running")
    page.get_by_role("button", name="Cancel", exact=True).click()
    expect(page.locator("#confirm li")).to_contain_text([job])
    assert [path.partition("/actions/")[2] for path in asked] == ["resume"]


def test_machines_give_each_trial_its_own_reason_and_link_the_jobs_that_they_count(monkey, page):
    monkey.run("true")
    made = monkey.sweep("-P", "n=1..5", "--cpus", 4, "--max-parallel", 2, f"{monkey.gate().wait} # {{n}}")
    monkey.until_state(made["jobs"][0], "running")
    page.goto("/machines")
    expect(page.locator("#waiting .line")).to_contain_text(
        [re.compile("3 jobs.*at most 2 at once", re.S), re.compile("1 job.*CPUs", re.S)]
    )
    page.get_by_role("link", name="1 job", exact=True).click()
    expect(page.locator("tbody .named .letters")).to_have_text([made["jobs"][0][-3:]])


def test_machines_show_who_has_each_gpu_and_a_job_shows_its_use(lab, monkey, page, site):
    busy = "python3 -c 'held = b\"x\" * (80 << 20)\nwhile True: pass'"
    holder = monkey.submit("-p", "lab", "--gpus", 1, "--name", "holder", busy)
    monkey.until_state(holder, "running")
    (index,) = monkey.info(holder)["attempts"][0]["gpus"]
    lab.hosts["h1"].hold_gpu(index)
    monkey.submit("-p", "lab", "--gpus", 3, "--name", "greedy", WAIT)
    page.goto("/machines")
    expect(page.locator(".gpu").nth(index)).to_contain_text("holder")
    expect(page.locator(".gpu").nth(1 - index)).to_contain_text("Free")
    expect(page.locator(".gpu").nth(2)).to_contain_text("Another process")
    expect(page.locator("#waiting")).to_contain_text(re.compile("1 job.*h1 has 1 of 3 GPUs free.*greedy", re.S))

    def last_values():
        return {chart["title"]: chart["lines"][0]["y"][-2] for chart in site.get(f"/data/usage?job={holder}").json()}

    use = until(lambda: (found := last_values()).get("GPU") and found["Memory"] > 80 << 20 and found)
    assert 0 < use["CPU"] < 1.2
    assert (use["Memory"] < 120 << 20, use["GPU"], use["GPU memory"]) == (True, 97, 4 << 30)
    page.get_by_role("link", name="holder").click()
    expect(page.locator("#usage .caption")).to_contain_text(["cores", "MiB", "97 %", "4 GiB"])
    expect(page.locator("#use .toolbar")).to_contain_text(re.compile(r"peak memory \d.*mean GPU use \d"))
    lab.hosts["h1"].free_gpu(index)  # not before, since a caption shows the latest sample


def test_every_time_is_in_the_browsers_zone(monkey, browser, site, sweep):
    job = monkey.info(sweep["jobs"][0])
    there = datetime.fromisoformat(job["created_at"]).astimezone(timezone(timedelta(hours=5, minutes=45)))
    with browser.new_context(timezone_id="Asia/Kathmandu") as context, context.new_page() as page:
        page.goto(site.link)
        page.goto(f"{site.origin}/?project=grid")
        for arrive in (page.locator(f"#row-{job['id']} .named").click, page.reload):
            arrive()
            expect(page.locator(".attempts time").first).to_contain_text(f"{there:%H:%M:%S}")
            expect(page.locator(".about time")).to_have_attribute("title", re.compile(f"{there:%H:%M:%S}"))


def test_what_a_job_is_called_prints_and_writes_stays_text(monkey, page, site):
    script = "<script>alert(1)</script>"
    monkey.write("job.yml", f"project_name: '{HOSTILE}'\n")
    monkey.write("made", f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{script}</svg>')
    work = f"""echo '{HOSTILE}'; cp made a.svg; cp made a.html; touch '{HOSTILE}'
        echo '{{"{HOSTILE}": 1}}' >> $MONKEY_METRICS"""
    jobs = [monkey.run("--name", HOSTILE, "sh", "-c", work, f"--flag={value}") for value in (HOSTILE, "<b>x</b>")]
    both = f"job={jobs[0]}&job={jobs[1]}"
    tabs = [f"/jobs/{jobs[0]}{tab}" for tab in ("/log", "/settings", "/outputs")]
    for path in ["/", f"/diff?{both}", *tabs, f"/compare?{both}"]:
        page.goto(path)
        expect(page.locator(".screen" if path.endswith("/log") else "main")).to_contain_text(HOSTILE)
        expect(page.locator("img[src=x]")).to_have_count(0)
    expect(page.locator(".plot .trace")).to_have_count(2)
    page.locator(".plot").hover()
    expect(page.locator(".tip")).to_contain_text("flag=<img src=x")

    page.goto(f"/jobs/{jobs[0]}/outputs?path=a.html")
    expect(page.locator("#preview")).to_contain_text(script)
    page.goto(f"/jobs/{jobs[0]}/outputs?path=a.svg")
    until(lambda: page.evaluate("document.querySelector('#preview img').naturalWidth === 9"))
    page.goto(f"/jobs/{jobs[0]}/outputs/file?path=a.svg&inline=true")
    assert page.evaluate("window.origin") == "null"
    sent = site.get(f"/jobs/{jobs[0]}/outputs/file?path=a.html&inline=true").headers
    assert (sent["content-type"], sent["content-disposition"][:11]) == ("application/octet-stream", "attachment;")
