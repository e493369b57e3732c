"""What a browser that is signed in gives to another server on 127.0.0.1."""

import contextlib
import http.server
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.harness import until
from tests.lab import require
from tests.web.firefox import firefox
from tests.web.visitor import socket_in, start_tensorboard, stop

PICTURE = """echo '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>' > plot.svg"""


@pytest.fixture
def other(lab):
    """A server that keeps the headers of each request in `heard`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.heard.append({name.lower(): value for name, value in self.headers.items()})
            self.send_error(404)

    with http.server.ThreadingHTTPServer(None, Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket, server.heard = socket_in(lab), []
        server.socket.bind(("127.0.0.1", 0))
        server.socket.listen()
        server.origin = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def check_nothing_reached(other):
    assert other.heard
    for headers in other.heard:
        assert not {"cookie", "authorization"} & set(headers)
        assert headers.get("referer", other.origin).startswith(other.origin)


def test_the_dashboard_gives_it_nothing_and_works_from_plain_addresses(monkey, site, page, other):
    job = monkey.run(PICTURE)
    page.goto(address := f"{site.origin}/jobs/{job}/outputs?path=plot.svg")  # in a new tab
    expect(page.locator("img.media")).to_have_js_property("naturalWidth", 7)
    expect(page).to_have_url(address)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert Path(download.value.path()).read_text().startswith("<svg")
    page.reload()
    expect(page.locator("img.media")).to_be_visible()

    with page.expect_navigation():
        page.evaluate("address => location.href = address", f"{other.origin}/")
    page.goto(other.origin + urlsplit(address).path)
    assert page.evaluate("[document.cookie, localStorage.length]") == ["", 0]
    check_nothing_reached(other)

    # What shows in a browser's history or its downloads is of no use elsewhere.
    with page.context.browser.new_context() as stranger:
        (tab := stranger.new_page()).goto(download.value.url)
        expect(tab.get_by_role("heading")).to_have_text("This dashboard is private")


@pytest.mark.soak
def test_nor_does_tensorboard(monkey, page, other):
    started, _, board = start_tensorboard(monkey, monkey.run("echo step: 1 loss: 0.5; echo step: 2 loss: 0.25"))
    with contextlib.closing(page.context.new_page()) as tab:
        for address in (board.link, board.origin):
            tab.goto(address)
            expect(tab.locator("scalar-card").first).to_contain_text("loss")
        with tab.expect_navigation():
            tab.evaluate("address => location.href = address", f"{other.origin}/")
    check_nothing_reached(other)
    stop(started)


@pytest.mark.soak
def test_nor_does_firefox(monkey, site, other, tmp_path):
    require("firefox")
    job = monkey.run(PICTURE)
    with firefox(monkey, tmp_path / "profile") as page:
        page.go(site.link)
        page.go(address := f"{site.origin}/jobs/{job}/outputs?path=plot.svg")
        page.expect("h1 .state", "succeeded")
        assert page.run("return document.querySelector('img.media').decode().then(() => location.href)") == address
        page.click("a[download]", "Download")
        until(lambda: [file for file in tmp_path.rglob("Downloads/plot.svg") if file.read_text()], "the download")
        page.run("location.href = arguments[0]", other.origin)
        page.expect("h1", "Error response")
    check_nothing_reached(other)
