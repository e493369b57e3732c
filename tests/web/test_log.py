"""The log, as a terminal would draw it, however long it is."""

import itertools
import re
from unittest.mock import ANY

import pytest
from playwright.sync_api import expect

from tests.e2e.hosts import provider
from tests.harness import until
from tests.web.visitor import dashboard

DRAWN = {
    "1%\r2%\r": ["2%"],
    "long line\rab": ["abng line"],
    "long line\r\x1b[Kab\r\n\nend": ["ab", "", "end"],
    "outer 0\ninner 0\x1b[A\router 1\n\rinner 1": ["outer 1", "inner 1"],
    "a\nb\nc\x1b[2F\x1b[Jz": ["z"],
    "12\b\b34\tx": ["34      x"],
    "\x1b[?25l\x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b(B\x1b[2J é█😀": ["link é█😀"],
    "\x1b[999999999Cx\x1b[999999999B": [" " * 4000, "x"],
}
DRAW = """async ([text, size]) => {
    const { Terminal } = await import(document.querySelector("link[href$='terminal.js']").href);
    const [terminal, into, bytes] = [new Terminal(), document.createElement("div"), new TextEncoder().encode(text)];
    for (let at = 0; at < bytes.length; at += size) {
        terminal.write(bytes.subarray(at, at + size));
        terminal.drawInto(into);
    }
    const spans = [...into.querySelectorAll("span")].map((span) => [span.textContent, span.style.cssText]);
    return [[...into.children].map((line) => line.textContent), Object.fromEntries(spans)];
}"""


def test_control_sequences_wherever_the_bytes_are_cut(page):
    page.goto("/sweeps")
    for text, lines in DRAWN.items():
        for size in (1, 1000):
            assert page.evaluate(DRAW, [text, size])[0] == lines, (text, size)
    coloured = "\x1b[1;31ma\x1b[22;104mb\x1b[0;38;5;196mc\x1b[48;2;1;2;3;39md\x1b[mplain"
    assert page.evaluate(DRAW, [coloured, 1])[1] == {
        "a": "color: var(--ansi1); font-weight: 700;",
        "b": "color: var(--ansi1); background: color-mix(in srgb, var(--ansi12) 40%, black);",
        "c": "color: rgb(255, 0, 0);",
        "d": ANY,
    }
    on_white = page.evaluate(DRAW, ["\x1b[48;5;231mx", 1])[1]["x"]
    page.evaluate("(css) => (document.body.style = css)", on_white)
    expect(page.locator("body")).to_have_css("color", "oklch(0 0 0)")


def test_a_live_progress_bar_is_one_line_after_what_came_before(monkey, page):
    redraws = "seq 100000 | tr '\\n' '\\r'"
    job = monkey.submit(f"echo before; {redraws}; printf '\\033[K1%%\\r2%%\\r'; {monkey.gate().wait}; echo 100%")
    monkey.until_logged(job, "2%")
    page.goto(f"/jobs/{job}/log")
    lines = page.locator(".screen .log > div:visible")
    expect(lines).to_have_text(["before", "2%"])
    monkey.gate().open()
    expect(lines).to_have_text(["before", "100%"])


def test_a_long_log_opens_at_its_end_and_scrolls_both_ways_with_no_line_lost(monkey, page, site):
    job = monkey.run("-p", "lab", "seq", "-f", "%0200.0f", 20000)  # too large to be brought home whole
    page.goto(f"/jobs/{job}/log")

    def numbers():
        found = page.evaluate("[...document.querySelectorAll('.screen .log > div')].map((line) => +line.textContent)")
        whole = found[:-1]  # what has been read so far may end in the middle of a line
        assert all(after == before + 1 for before, after in itertools.pairwise(whole))
        assert len(found) < 5000
        return found or [0]

    def scroll_until(top, reached):
        until(lambda: page.evaluate(f"document.querySelector('.screen').scrollTop = {top}") < 0 or reached(numbers()))

    until(lambda: numbers()[-1] == 20000)
    expect(page.locator(".screen .log > div").last).to_be_in_viewport()
    scroll_until(0, lambda found: found[0] < 19400)
    page.get_by_role("button", name="Start").click()
    until(lambda: numbers()[0] == 1)
    scroll_until(10**8, lambda found: max(found) > 600)
    page.get_by_role("button", name="Follow").click()
    until(lambda: numbers()[-1] == 20000)
    assert site.get(f"/jobs/{job}/log.txt").text == "".join(f"{n:0200}\n" for n in range(1, 20001))


@pytest.mark.soak
def test_each_member_of_a_gang_has_its_own_log(alone, lab, page):
    alone.set_providers(provider(lab))
    job = alone.run("--nodes", 2, "echo from $MONKEY_NODE_RANK; [ $RANK = 0 ] && sleep 600; exit 3", state="failed")
    page.goto(dashboard(alone).link.replace("/?", f"/jobs/{job}?"))
    expect(page.locator(".attempts")).to_contain_text(re.compile(r"lab / h\d, h\d"))
    expect(page.locator(".screen .log")).to_have_text("from 1")  # the one that failed
    page.get_by_label("Member").select_option("0")
    expect(page.locator(".screen .log")).to_contain_text("from 0")
    page.get_by_role("link", name="Settings").click()
    expect(page.locator("#settings")).to_contain_text("exit status 3")
