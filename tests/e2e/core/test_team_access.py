"""Who may do what on a shared core. It listens on loopback, and its providers have no machine to reach."""

import contextlib
import os
import re
import sqlite3
import subprocess

import pytest

from monkey.agent.storage.manifest import EMPTY
from monkey.common.errors import MonkeyError
from tests.e2e.teams import ask, join
from tests.harness import Monkey, until

pytestmark = pytest.mark.xdist_group("team-access")

FOR_EVERYONE = {
    *(f"GET /v1/{name}" for name in ("core", "jobs", "job", "thing", "sweeps", "streams", "stream", "curves", "route")),
    *(f"GET /v1/{name}" for name in ("difference", "output-piece", "clusters", "clusters/{name}", "provider-clusters")),
    "GET /v1/top",
    *(f"POST /v1/{name}" for name in ("jobs", "sweeps", "reruns", "actions/{verb}", "wait", "remove", "results")),
    *(f"POST /v1/{name}" for name in ("table", "bands", "histories", "tags", "note", "sweeps/extend")),
    *(f"POST /v1/{name}" for name in ("output", "providers", "event-files", "web")),
    *(f"POST /v1/lines/{name}" for name in ("upload", "download", "stream", "web")),
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with Monkey(folder / "host") as host:
        nowhere = host.write("ssh_config", "Host *\n  ProxyCommand false\n")
        cluster = {"name": "hpc", "type": "slurm", "host": "login", "ssh_config": nowhere, "registry": "registry.test"}
        host.set_providers({"name": "local", "cpus": 4}, cluster)
        host("core", "start", "--listen", "127.0.0.1:0", env={"OF_THE_CORE": "canary-of-the-core"})
        with (
            join(host, "ann", folder) as ann,
            join(host, "bob", folder) as bob,
            join(host, "ada", folder, "--admin") as ada,
        ):
            yield host, ann, bob, ada


def submission(request, **spec):
    spec = {"project": "p", "origin": "/", "code": EMPTY, "only_providers": ["hpc"], **spec}
    return {"request": request, "name": "n", "command": ["true"], "spec": spec}


def test_every_route_needs_a_token_and_is_for_admins_unless_listed(team):
    _, ann, _, ada = team
    paths = ask(ada, "GET", "/openapi.json")[1]["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert routes > FOR_EVERYONE
    for route in [*routes, "GET /openapi.json", "GET /", "DELETE /v1/jobs", "GET /v1/jobs/../team/tokens"]:
        method, path = re.sub(r"{\w+}", "x", route).split()
        for token in ("", "monkey_" + "0" * 48, ann.env["MONKEY_TOKEN"][1:]):
            assert ask(ann, method, path, token=token)[0] == 401, route
        if route not in FOR_EVERYONE:
            assert ask(ann, method, path)[0] == (403 if route in routes or "openapi" in route else 404), route
        elif not path.endswith("load"):  # those would wait for more
            assert ask(ann, method, path)[0] not in (401, 403, 500), route


def test_a_name_means_ones_own_and_only_an_owner_extends_a_sweep(team):
    _, ann, bob, ada = team
    sweep = {"name": "shared-name", "command": ["echo", "{n}"], "plan": {"trials": 1}, "points": [{"n": "1"}]}
    hers, his = (ask(each, "POST", "/v1/sweeps", submission("named") | sweep)[1]["sweep"]["id"] for each in (ann, bob))
    extend = {"request": "more", "more": {"rows": [{"n": "2"}]}}
    assert ask(ann, "POST", "/v1/sweeps/extend", {**extend, "sweep": "shared-name"})[1]["sweep"]["id"] == hers
    assert [ask(each, "POST", "/v1/sweeps/extend", {**extend, "sweep": hers})[0] for each in (bob, ada)] == [403] * 2
    assert [ask(each, "POST", "/v1/tags", {"jobs": [hers], "tags": ["x"]})[0] for each in (bob, ada)] == [403, 200]
    assert [ask(each, "POST", "/v1/note", {"job": hers, "text": "x"})[0] for each in (bob, ada)] == [403, 200]
    assert his in ask(ada, "GET", "/v1/thing?id=shared-name")[1]["error"]
    ask(ada, "POST", "/v1/actions/cancel", {"jobs": [hers, his], "force": True})


def test_the_listener_outlasts_the_core_and_guards_its_first_submit(team):
    host, ann, _, ada = team
    host.kill_core()
    assert "Cannot reach the core at https://127.0.0.1" in ann("list", "jobs", status=1).stderr
    host.write("first.py", "from monkey.client.connection.client import Client; Client()._connect().close()")
    host.python("import first")  # starts a core, and asks nothing that would load the application
    assert ask(ann, "POST", "/v1/jobs", submission("early"), token="")[0] == 401
    assert ask(ada, "POST", "/v1/jobs", submission("early"))[1]["job"]["owner"] == "ada"


def test_tokens_are_issued_listed_and_revoked_and_kept_nowhere(team, tmp_path):
    host, ann, _, ada = team
    token = ada("core", "token", "issue", "cy").stdout.strip()
    assert ask(ann, "GET", "/v1/core", token=token)[1]["user"] == "cy"
    assert re.search(r"cy +user", host("core", "token", "list").stdout)
    secret = token.partition(".")[0].removeprefix("monkey_").encode()
    assert not [path for path in host.home.rglob("*") if path.is_file() and secret in path.read_bytes()]
    with (line := type(ann._client())(ann._client().home, environ={**ann.env, "MONKEY_TOKEN": token}).line("upload")):
        ada("core", "token", "revoke", "cy")
        assert line.recv(1) == b""
    assert "may have been revoked" in ann("list", "jobs", env={"MONKEY_TOKEN": token}, status=1).stderr
    for user in ("a b", "", ask(ada, "GET", "/v1/core")[1]["user"].upper()):
        assert ask(ada, "POST", "/v1/team/tokens", {"user": user})[0] == 400


def test_a_core_is_believed_by_the_tokens_fingerprint_or_by_an_authority(team, tmp_path):
    host, ann, _, _ = team
    other = {"MONKEY_TOKEN": ann.env["MONKEY_TOKEN"][:-64] + "0" * 64}
    assert "The token was not sent" in ann("list", "jobs", env=other, status=1).stderr
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -keyout {0}.key -out {0}.pem"
    subprocess.run(f"{make.format('ca')} -subj /CN=ca", shell=True, cwd=tmp_path, check=True, capture_output=True)
    signed = "-subj /CN=core -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make.format('core')} {signed}", shell=True, cwd=tmp_path, check=True, capture_output=True)
    client, address = host._client(), ann.env["MONKEY_CORE"]
    with pytest.raises(MonkeyError, match="Cannot use the certificate"):
        client.post("team", listen=address, cert=str(tmp_path / "core.pem"), key=str(tmp_path / "ca.key"))
    assert ann._client().get("core")["user"] == "ann"
    host("core", "start", "--listen", address, "--cert", tmp_path / "core.pem", "--key", tmp_path / "core.key")
    client.post("team", listen=address)  # which keeps the certificate
    with pytest.raises(MonkeyError, match=r"does not trust it.*SSL_CERT_FILE"):
        ann._client().get("core")
    assert "You are ann" in ann("core", "status", env={"SSL_CERT_FILE": str(tmp_path / "ca.pem")}).stdout
    client.post("team", listen="")
    client.post("team", listen=address)
    assert ann._client().get("core")["user"] == "ann"


def test_only_the_owner_or_an_admin_changes_a_job_or_a_sweep(team):
    _, ann, bob, ada = team
    job = ask(ann, "POST", "/v1/jobs", submission("same"))[1]["job"]["id"]
    assert ask(ann, "POST", "/v1/jobs", submission("same"))[1]["job"]["id"] == job
    assert ask(bob, "POST", "/v1/jobs", submission("same"))[1]["job"]["id"] != job
    plan = {"plan": {"trials": 1}, "points": [{"n": "1"}]}
    sweep = ask(ann, "POST", "/v1/sweeps", {**submission("many"), **plan})[1]["sweep"]
    assert ask(bob, "POST", "/v1/sweeps", {**submission("many"), **plan})[1]["sweep"]["owner"] == "bob"
    for target in (job, job[-3:], sweep["id"], sweep["jobs"][0]):
        for path in (
            "remove",
            *(f"actions/{verb}" for verb in ("cancel", "pause", "resume", "retry", "move", "preempt")),
        ):
            status, answer = ask(bob, "POST", f"/v1/{path}", {"jobs": [target]})
            assert status == 403 and "belongs to ann" in answer["error"]
    for path in (f"lines/shell?to={job}", "lines/shell?to=localhost", f"lines/stream?job={job}&endpoint=port"):
        assert ask(bob, "POST", f"/v1/{path}", {"job": job})[0] == 403
    assert ask(ada, "POST", f"/v1/lines/stream?job={job}&endpoint=port&call_back=absent")[0] == 403
    assert job not in str(ask(bob, "POST", "/v1/wait", {"seconds": 0}))
    assert ask(ann, "POST", "/v1/actions/pause", {"jobs": [job]})[0] == 200
    assert ask(ada, "POST", "/v1/actions/cancel", {"jobs": [job, sweep["id"]]})[0] == 200
    code = {"code": EMPTY, "commit": None, "dirty": False, "environment": {}, "local_environments": []}
    assert ask(ada, "POST", "/v1/actions/retry", {"jobs": [job], "code": {job: code}})[0] == 403
    assert ask(ann, "POST", "/v1/actions/retry", {"jobs": [job], "code": {job: code}})[0] == 200


def test_letters_and_comparisons_are_ones_own_and_nobody_can_pin_a_job_down(team):
    host, ann, bob, ada = team
    anns = ask(ann, "POST", "/v1/jobs", submission("first", project="shared"))[1]["job"]["id"]
    bobs = ask(bob, "POST", "/v1/jobs", submission("next", project="shared", after=[anns[-3:]]))[1]["job"]["id"]
    with contextlib.closing(sqlite3.connect(host.home / "monkey.db")) as db, db:  # as they do 17,576 jobs later
        db.execute("UPDATE jobs SET letters = ? WHERE id = ?", (anns[-3:], bobs))
    assert [user._client().get("job", job=anns[-3:])["id"] for user in (ann, bob, ada)] == [anns, bobs, bobs]
    assert [each["id"] for each in ann._client().post("results", project="shared")["jobs"]] == [anns]
    ann._client().post("actions/cancel", jobs=[anns], force=True)
    ann._client().post("remove", jobs=[anns], force=True)
    assert "which was removed" in host.until_state(bobs, "failed")["reason"]
    ada._client().post("web/stop")
    assert ask(ann, "POST", "/v1/web", {})[0] == 403


def test_a_user_cannot_have_the_core_act_on_its_own_machine(team):
    host, ann, _, ada = team
    template = [{"name": "hpc", "options": {"pod_template": {}}}]
    refused = {
        "off on a shared core": submission("a", only_providers=["local"]),
        "which is off": submission("b", only_providers=[], instance="localhost"),
        "built on the core's own machine": submission("c", environment={"type": "docker", "file": "Dockerfile"}),
        "only https://": {**submission("d"), "notify": ["touch told"]},
        "pod_template": submission("e", providers=template),
        "digest": submission("f", code="../../id"),
        "cannot fetch": submission("g", downloads={"x": "file:///etc/hostname"}),
    }
    for words, body in refused.items():
        assert words in ask(ann, "POST", "/v1/jobs", body)[1]["error"]
    assert "off on a shared core" in ask(ada, "POST", "/v1/jobs", submission("h", only_providers=["local"]))[1]["error"]
    body = {**submission("i", only_providers=[]), "shell": {"LD_PRELOAD": "canary-of-the-shell"}}
    job = ask(ann, "POST", "/v1/jobs", body)[1]["job"]["id"]
    assert host.info(job)["providers"] == ["hpc"]
    assert not [path for path in (host.home / "private").iterdir() if b"canary-of" in path.read_bytes()]
    assert (
        "off on a shared" in ask(ann, "POST", "/v1/actions/move", {"jobs": [job], "providers": ["local"]})[1]["error"]
    )
    assert ask(ann, "POST", "/v1/providers", {"name": "local"})[1][0]["settings"] == {}


def test_local_runs_only_while_an_admin_has_it_on(team):
    host, ann, _, ada = team
    assert "read all secrets" in ada("core", "start", "--allow-local").stderr
    job = ann.run("-p", "local", "exit 3", state="failed")
    ada._client().post("team", local=False)
    ann._client().post("actions/retry", jobs=[job])
    assert len(host.until_reason(job, "off on a shared core")["attempts"]) == 1


@pytest.mark.parametrize(
    "words",
    [("provider", "add", "local", "-y"), ("provider", "remove", "hpc"), ("provider", "login", "hpc"), ("core", "stop")],
)
def test_what_changes_the_cores_files_says_where_to_run_it(team, words):
    ada = team[-1]
    assert "only on the core's own machine" in ada(*words, status=2).stderr
    assert not (ada.home / "providers.yml").exists()


def test_a_wrong_setting_is_explained(team):
    host, ann, _, _ = team
    wrong = {"Write ssh://HOST": {"MONKEY_CORE": "http://x"}, "is not set": {"MONKEY_TOKEN": ""}}
    wrong |= {
        "ssh://USER@HOST:PORT": {"MONKEY_CORE": "ssh://-oX"},
        "not a whole token": {"MONKEY_TOKEN": "monkey_1\r\n"},
    }
    for words, change in wrong.items():
        with pytest.raises(MonkeyError, match=words):
            type(host._client())(host._client().home, environ=ann.env | change)
    for address in ("a:b", "127.0.0.1:99999", "x/y"):
        with pytest.raises(MonkeyError, match="is not an address"):
            host._client().post("team", listen=address)


def test_the_systemd_units_command_takes_over_and_stops_on_a_signal(team, pytestconfig):
    host, ann, _, _ = team
    unit = (pytestconfig.rootpath / "deploy/monkey.service").read_text()
    service = host.start(*re.search(r"^ExecStart=\S+ (.*)", unit, re.M)[1].split())
    until(lambda: host.core_pid() == service.pid, "the service to be the core")
    assert ann._client().get("core")["pid"] == service.pid
    service.terminate()
    assert service.wait() == 0
    service = host.start("core", "start", "--foreground")
    until(lambda: host.core_pid() == service.pid, "the service to be the core")
    os.remove(host._client().home.socket())
    assert service.wait() == 1
    host("core", "start", "--no-listen")
    with pytest.raises(MonkeyError, match="Cannot reach"):
        ann._client().get("core")
    host._client().post("team", listen=ann.env["MONKEY_CORE"])
