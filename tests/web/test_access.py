"""Who gets in, and what the listener will never do."""

import json
import re
import socket
import stat

import pytest

from monkey.web import server
from tests.harness import until
from tests.web.visitor import Site, dashboard, socket_in


def every_route():
    for module in server.MODULES:
        for route in module.router.routes:
            yield from ((method, re.sub(r"{\w+}", "abc", route.path)) for method in route.methods)


def test_no_route_answers_without_the_token(site):
    others = [("DELETE", "/jobs/abc"), ("POST", "/v1/jobs"), ("GET", "/openapi.json"), ("OPTIONS", "/")]
    requests = [*every_route(), *others]
    assert ("GET", "/metrics") in requests
    for method, path in requests:
        assert site.send(method, path).status == 401, (method, path)
    for wrong in ({"Authorization": "Bearer no"}, {"Authorization": "Bearer "}, {"Cookie": "monkey=é"}):
        assert site.send("GET", "/?token=no", **wrong).status == 401
    assert "<code>monkey web</code>" in site.send("GET", "/", Accept="text/html").text


def test_the_link_becomes_a_cookie_and_leaves_the_address(site):
    reply = site.send("GET", f"/machines?token={site.token}&x=1", Accept="text/html")
    root = reply.headers["location"].removesuffix("/machines?x=1")
    assert reply.status == 303 and re.fullmatch(r"/~\w{32}", root)
    cookie, *attributes = reply.headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax", f"Path={root}/"} <= set(attributes)
    page = site.send("GET", f"{root}/machines", Cookie=f'other={{"a": 1}}; {cookie}')
    assert page.status == 200
    assert site.token not in page.text + cookie + root
    refused = site.send("GET", "/machines", Cookie=cookie, Accept="text/html")
    assert (refused.status, root in refused.text, site.send("GET", f"{root}/machines").status) == (401, False, 401)


def test_a_foreign_host_or_origin_is_refused_even_with_the_token(monkey, site):
    job = monkey.submit(monkey.gate().wait)
    monkey.until_state(job, "running")
    root, cookie = site.sign_in()

    def cancel(**headers):
        return site.send("POST", f"{root}/actions/cancel", {"jobs": [job]}, Cookie=cookie, **headers).status

    for origin in ("http://other.example", f"http://127.0.0.1:{site.port + 1}", "null"):
        assert cancel(Origin=origin) == 403
    assert cancel() == 403
    assert cancel(Host="other.example", Origin="http://other.example") == 403
    site.get("/metrics", 403, Host=f"localhost.other.example:{site.port}")
    site.get("/", 403, **{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"})
    site.get("/", 200, **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert monkey.info(job)["state"] == "running"
    assert cancel(Host="localhost:9000", Origin="http://localhost:9000") == 200  # as through an SSH tunnel
    monkey.until_state(job, "cancelled")


def test_it_listens_on_loopback_alone_and_has_none_of_the_private_routes(lab, site):
    with socket_in(lab) as probe, pytest.raises(ConnectionRefusedError):
        probe.connect(("10.79.0.1", site.port))  # the box's own address on its bridge
    for path in ("/v1/jobs", "/v1/routes", "/v1/web", "/v1/reruns", "/v1/lines/stream", "/v1/lines/shell"):
        assert site.post(path).status == 404


def test_a_rerun_cannot_be_given_another_command(monkey, site):
    job = monkey.run("echo first")
    again = site.post("/actions/rerun", job=job, request=job, command=["echo second"]).json()["job"]
    assert (again["command"], again["id"] != job) == ("echo first", True)


def test_a_secret_is_on_no_page(monkey, site):
    canary = "canary-5f1c9e"
    job = monkey.run("--secret", "TOKEN", 'echo "length: ${#TOKEN}"', env={"TOKEN": canary, "UNRELATED": canary})
    assert monkey.log(job) == f"length: {len(canary)}\n"
    tabs = [f"/jobs/{job}{tab}" for tab in ("", "/log", "/outputs", "/code", "/settings", "/log.txt")]
    for path in [*tabs, "/", "/machines", "/metrics", f"/diff?job={job}&job={job}", f"/compare?job={job}"]:
        assert canary not in site.get(path).text
    assert "TOKEN (values are never shown)" in site.get(f"/jobs/{job}/settings").text
    assert site.token not in (monkey.home / "monkey.log").read_text()


@pytest.mark.soak
def test_settings_last_until_they_are_changed(alone, lab, site):
    opened = alone.project / "opened"
    alone.write("browser", f'#!/bin/sh\necho "$1" > {opened}.new && mv {opened}.new {opened}\n', 0o755)
    first = Site(lab, alone("web", env={"BROWSER": str(alone.project / "browser")}).stdout.strip())
    assert stat.S_IMODE((alone.home / "web.token").stat().st_mode) == 0o600
    assert first.token != site.token

    # The browser's command line can be read by others, so it gets a link that works once.
    ticket = Site(lab, until(lambda: opened.exists() and opened.read_text().strip())).token
    assert [first.send("GET", f"/?token={ticket}").status for _ in range(2)] == [200, 401]

    assert "--port" in alone("web", "--port", site.port, status=1).stderr
    first.get("/", 403, Host="lab.example.org")
    renewed = dashboard(alone, "--new-token", "--allow-host", "lab.example.org")
    first.get("/", 401)
    renewed.get("/", Host="lab.example.org", Origin="https://lab.example.org")

    alone("web", "--stop")
    assert not renewed.is_up()
    assert json.loads((alone.home / "web.json").read_text())["on"] is False

    # Whoever has taken its port has been sent the root and the cookie by any page that was left open.
    with socket_in(lab) as taken:
        taken.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        taken.bind(("127.0.0.1", renewed.port))
        taken.listen()
        moved = dashboard(alone)
    assert (moved.port != renewed.port, moved.token != renewed.token) == (True, True)
    moved.get("/", Host="lab.example.org")

    # The release's cookie was the token itself, and browsers still have it.
    alone("core", "stop")
    (alone.home / "web.json").write_text(json.dumps({"v": 1, "on": True, "port": moved.port, "hosts": []}))
    assert moved.token != dashboard(alone).token == dashboard(alone).token
