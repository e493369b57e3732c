import json
import os

import pytest

from monkey.providers.contract import Trouble
from monkey.providers.kubernetes import api, plugin
from tests.harness import is_alive, until


@pytest.fixture
def login(tmp_path):
    def login(line, **settings):
        (tmp_path / "plugin").write_text(f"#!/bin/sh\necho >> calls\n{line}\n")
        (tmp_path / "plugin").chmod(0o755)
        config = {
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "u", "user": {"exec": {"apiVersion": "v", "command": "./plugin", **settings}}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return api._log_in(str(tmp_path / "config"), "x", None)

    return login


@pytest.mark.parametrize(("expiry", "calls"), [("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00:00Z", 2)])
def test_a_token_is_kept_until_it_expires(login, tmp_path, expiry, calls):
    line = f"""printf '{{"status": {{"token": "%s", "expirationTimestamp": "{expiry}"}}}}' "$1$B" """
    made = login(line, args=["a"], env=[{"name": "B", "value": "b"}])
    assert [made.arguments()["headers"] for _ in range(2)] == [{"authorization": "Bearer ab"}] * 2
    assert len((tmp_path / "calls").read_text()) == calls


def test_a_certificate(login, tmp_path):
    os.system(f"cd {tmp_path}; openssl req -x509 -newkey ed25519 -nodes -subj /CN=u -keyout key -out crt 2> /dev/null")
    status = {"clientCertificateData": (tmp_path / "crt").read_text(), "clientKeyData": (tmp_path / "key").read_text()}
    (tmp_path / "answer").write_text(json.dumps({"status": status}))
    plain = (made := login("cat answer")).tls
    assert made.arguments()["ssl"] is not plain
    (tmp_path / "answer").write_text(json.dumps({"status": status | {"clientKeyData": "none"}}))
    with pytest.raises(Trouble, match="cannot be read"):
        login("cat answer").arguments()


@pytest.mark.parametrize(
    ("line", "settings", "message"),
    [
        ("echo Log in again >&2; exit 3", {}, r"failed with status 3 \(Log in again\)"),
        ("echo canary", {}, "printed no credentials;"),
        ("", {"command": "absent-plugin", "installHint": "Get it here"}, "`absent-plugin` cannot be run .*Get it here"),
    ],
)
def test_a_failure_is_told_in_its_own_words(login, line, settings, message):
    with pytest.raises(Trouble, match=message):
        login(line, **settings).arguments()


def test_one_that_hangs_is_ended_and_not_waited_for_again_at_once(login, tmp_path, monkeypatch):
    monkeypatch.setattr(plugin, "TIMEOUT", 1)
    made = login("sleep 600 & echo $! > pid; echo Visit this page >&2; wait")
    for _ in range(2):
        with pytest.raises(Trouble, match=r"no answer in 1 s \(Visit this page\)"):
            made.arguments()
    assert (tmp_path / "calls").read_text() == "\n"
    until(lambda: not is_alive(int((tmp_path / "pid").read_text())))
