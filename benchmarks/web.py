"""The dashboard, timed in Chromium. Each baseline is the same browser showing the least that could do the job."""

import contextlib
import json
import random
import sqlite3
import sys
import time
from collections.abc import Iterator

from playwright.sync_api import BrowserContext

from benchmarks.bench import CLOCK, Bench, Skipped, directly, duration, finish
from benchmarks.report import GB, MB, Figure, Row, size
from tests.harness import Monkey, read_until, until
from tests.lab import Lab, missing
from tests.web.visitor import Site, chromium, dashboard

# Notes when a condition first holds, as of the frame that shows it.
_WATCH = """(condition) => {
    window.shown = new Promise((resolve) => {
        const look = () => (condition() ? setTimeout(() => resolve(Date.now() / 1000)) : requestAnimationFrame(look));
        requestAnimationFrame(look);
    });
}"""
_CURVE = "for step in $(seq 1000); do echo step: $step loss: $((9000 / (step + {n}) + RANDOM % 9)); done"
_SORT = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchall()"


def measure(bench: Bench) -> Iterator[Row]:
    if reason := missing("web"):
        raise Skipped(reason)
    with Lab() as lab, bench.monkey() as outside, Monkey(outside.home.parent, lab) as monkey, chromium(lab) as browser:
        site = dashboard(monkey)
        context = browser.new_context(base_url=site.origin, viewport={"width": 1440, "height": 900})
        _open(context, site.link, "document.querySelector('main')")
        plain = _start_plain_server(monkey)
        yield from _curves(bench, monkey, context, plain)
        yield from _jobs(bench, monkey, context, site, plain)
        yield from _news(bench, monkey, context)
        yield from _log(bench, monkey, context, plain)


def _start_plain_server(monkey: Monkey) -> str:
    """Python's own, over the folder `plain` in the home. It ends with the box."""
    (monkey.home / "plain").mkdir()
    monkey.lab.run(f"{sys.executable} -m http.server -b 127.0.0.1 -d {monkey.home}/plain 8000 > /dev/null 2>&1 &")
    until(Site(monkey.lab, "http://127.0.0.1:8000").is_up, "a plain server")
    return "http://127.0.0.1:8000"


def _watch(condition: str) -> str:
    return f"({_WATCH})(() => {condition})"


def _open(context: BrowserContext, address: str, condition: str) -> float:
    """Seconds from the start of the navigation, in a new tab of a browser that has been there before."""
    with context.new_page() as page:
        page.add_init_script(_watch(condition))
        page.add_init_script("sessionStorage.began ??= performance.timeOrigin")  # A plain address loads two pages.
        page.goto(address, wait_until="commit")
        page.locator("html:not([hidden]) body").wait_for(state="attached")
        return page.evaluate("shown.then((at) => at - sessionStorage.began / 1000)")


def _curves(bench: Bench, monkey: Monkey, context: BrowserContext, plain: str) -> Iterator[Row]:
    count = bench.pick(50, 3)
    sweep = monkey("sweep", "-P", f"n=1..{count}", _CURVE).stdout.strip()
    finish(monkey, sweep)
    drawn = f"document.querySelectorAll('#curves .trace').length === {count}"
    first, *again = (_open(context, f"/sweeps/{sweep}", drawn) for _ in range(bench.pick(6, 2)))
    with context.new_page() as page:
        page.goto(f"/sweeps/{sweep}")
        page.wait_for_selector("#curves .trace")
        lines = page.inner_html("#curves svg")
    style = "fill: none; stroke: black; width: 600px"
    (monkey.home / "plain/plot.html").write_text(
        f'<svg id=curves viewBox="0 0 2000 2000" style="{style}">{lines}</svg>'
    )
    bare = bench.repeat(lambda: _open(context, f"{plain}/plot.html", drawn), 5)
    yield Row(f"web: {count} overlaid curves, first seen", Figure([first]), {"their SVG as a plain file": bare}, 1)
    yield Row("web: the same, once the core has read them", Figure(again), {}, 1)


def _jobs(bench: Bench, monkey: Monkey, context: BrowserContext, site: Site, plain: str) -> Iterator[Row]:
    count = bench.pick(100_000, 300)
    _store_jobs(monkey, count)
    text = site.get("/").text
    assert f"of {count:,} jobs" in text
    (monkey.home / "plain/jobs.html").write_text(text[text.index("<table") : text.index("</table>")] + "</table><hr>")
    table = bench.repeat(lambda: _open(context, f"{plain}/jobs.html", "document.querySelector('hr')"), 7)
    # The last of the page's modules defines that element.
    usable = "document.querySelector('#pager') && customElements.get('monkey-log')"
    ours = bench.repeat(lambda: _open(context, "/", usable), 7)
    yield Row(f"web: the jobs page, with {count:,} stored", ours, {"its table as a plain file": table}, 0.5)
    query = "select id from jobs order by json_extract(metrics, '$.loss') limit 100"
    bare = bench.repeat(
        lambda: duration(directly, monkey, sys.executable, "-c", _SORT, monkey.home / "monkey.db", query), 3
    )
    ours = bench.repeat(lambda: _open(context, "/?sort=metric:loss", usable), 5)
    yield Row("web: the same, sorted by a metric", ours, {"a Python that sorts with sqlite3": bare}, 0.5)
    ours = bench.repeat(lambda: _open(context, "/?q=net-7", usable), 5)
    yield Row("web: the same, searched", ours, {}, 0.5)


def _store_jobs(monkey: Monkey, count: int) -> None:
    """Running them would take an hour, so they are copies of one that did run, with values of their own."""
    chance = random.Random(0)
    with contextlib.closing(sqlite3.connect(monkey.home / "monkey.db", timeout=60)) as db, db:
        db.row_factory = sqlite3.Row
        model = dict(db.execute("select * from jobs").fetchone())
        (stored,) = db.execute("select count(*) from jobs").fetchone()
        rows = (
            {
                **model,
                "serial": -n,
                "id": f"monkey-25-01-01-{n}-old",
                "request": None,
                "sweep": None,
                "trial": None,
                "name": f"net-{n % 40}",
                "project": f"project-{n % 7}",
                "active": False,
                "command": json.dumps(["python", "train.py", "--seed", str(n)]),
                "params": json.dumps({"lr": f"{chance.random():.4f}", "layers": str(n % 12), "seed": str(n)}),
                "metrics": json.dumps({name: chance.random() for name in ("loss", "accuracy", "norm")}),
            }
            for n in range(count - stored, 0, -1)
        )
        db.executemany(f"insert into jobs values ({', '.join(f':{name}' for name in model)})", rows)
        db.commit()
        db.execute("vacuum")  # rows that come before others leave pages half empty, which a real history does not


def _news(bench: Bench, monkey: Monkey, context: BrowserContext) -> Iterator[Row]:
    """Each job says when it printed or exited, once the benchmark lets it."""
    lines, states, followed, waited = [], [], [], []
    with context.new_page() as page:
        for turn in range(bench.pick(7, 2)):
            first, second = (monkey.gate(f"{name}-{turn}") for name in ("print", "exit"))
            clock = " ".join(CLOCK)
            job = monkey.submit(f"echo begun; {first.wait}; {clock}; {second.wait}; {clock}")
            controller = monkey.start("logs", "-f", job)
            read_until(controller.stdout, b"begun\n")
            page.goto(f"/jobs/{job}/log")
            page.wait_for_selector("text=begun")
            page.evaluate(_watch("document.querySelectorAll('.screen .log > div').length === 2"))
            time.sleep(0.1 + 0.013 * turn)  # out of step with any poll
            first.open()
            printed = float(read_until(controller.stdout, b"\n"))
            followed.append(time.time() - printed)
            lines.append(page.evaluate("shown") - printed)

            page.goto("/")
            page.wait_for_selector(f"#row-{job} .running")
            page.evaluate(_watch(f"document.querySelector('#row-{job} .succeeded')"))
            time.sleep(0.3)
            second.open()
            finish(monkey, job)
            heard, exited = time.time(), float(monkey.log(job).split()[-1])
            waited.append(heard - exited)
            states.append(page.evaluate("shown") - exited)
    yield Row("web: a new log line, to the screen", Figure(lines), {"monkey logs -f": Figure(followed)}, 0.5)
    yield Row("web: an exit, to its state in the list", Figure(states), {"a waiting client": Figure(waited)}, 0.5)


def _log(bench: Bench, monkey: Monkey, context: BrowserContext, plain: str) -> Iterator[Row]:
    length, line = bench.pick(GB, MB), "\033[32mINFO\033[0m a line of a long log, with a little colour in it"
    job = monkey.submit("--no-output-metrics", f"yes '{line}' | head -c {length}; echo; echo the end")
    finish(monkey, job)
    (monkey.home / "plain/log.html").write_text("<pre>" + f"{line}\n" * 500 + "</pre><hr>")
    tail = bench.repeat(lambda: _open(context, f"{plain}/log.html", "document.querySelector('hr')"), 5)
    at_end = "document.querySelector('.screen > :last-child > :last-child')?.textContent === 'the end'"
    ours = bench.repeat(lambda: _open(context, f"/jobs/{job}/log", at_end), 5)
    yield Row(f"web: a log of {size(length)}, at its end", ours, {"500 lines as a plain file": tail}, 1)
