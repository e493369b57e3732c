import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from monkey.common.errors import UsageError
from monkey.providers.cloud.backend import Denied, Unsure
from monkey.providers.cloud.gcp.api import Endpoints
from tests.lab.gcp import OWNER, PROJECT

pytestmark = pytest.mark.xdist_group("gcp-api")

SAVED = {
    "with a BOM and CRLF": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "by PowerShell": lambda text: text.encode("utf-16"),
    "on one line": lambda text: json.dumps(json.loads(text)).encode(),
    "with blank lines": lambda text: f"\n{text}\n\n".encode(),
}


@pytest.fixture
def key(lab):
    return json.loads(Path(lab.settings["credentials"]).read_text())


@pytest.mark.parametrize("how", SAVED)
def test_a_key_works_however_it_was_saved(connect, key, tmp_path, how):
    (tmp_path / "key.json").write_bytes(SAVED[how](json.dumps(key, indent=2)))
    backend = connect(credentials=str(tmp_path / "key.json"), project=None)
    assert backend.defaults()["project"] == PROJECT
    assert backend.instances() == []


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda key: "", "is not JSON"),
        (lambda key: "Access key ID,Secret access key\n", "is not JSON"),
        (lambda key: json.dumps(key)[:900], "is not JSON"),
        (lambda key: "[]", "has no `type`"),
        (lambda key: '{"installed": {"client_id": "1"}}', "OAuth client's secret"),
        (lambda key: json.dumps(key | {"private_key": ""}), "has no `private_key`"),
        (lambda key: json.dumps(key | {"private_key": key["private_key"][:900]}), "damaged"),
        (lambda key: json.dumps(key | {"private_key": 7}), "damaged"),
        (lambda key: json.dumps(key | {"type": "wishful"}), "unknown type"),
        (lambda key: '{"type": "authorized_user"}', "damaged"),
    ],
)
def test_a_bad_file_is_named_and_never_quoted(connect, key, tmp_path, change, complaint):
    (tmp_path / "key.json").write_text(change(key))
    with pytest.raises(UsageError, match=complaint) as raised:
        connect(credentials=str(tmp_path / "key.json"))
    assert "key.json" in str(raised.value)
    assert "Add key" in str(raised.value)
    assert key["private_key"][40:80] not in str(raised.value)


def test_with_no_credentials_it_says_how_to_get_some(connect, tmp_path):
    with pytest.raises(UsageError, match="gcloud auth application-default login"):
        connect(credentials=None)
    with pytest.raises(UsageError, match="No such file"):
        connect(credentials=str(tmp_path / "gone.json"))


def test_the_usual_variable_names_the_key(connect, lab):
    environ = {"GOOGLE_APPLICATION_CREDENTIALS": lab.settings["credentials"]}
    assert connect(credentials=None, environ=environ).instances() == []


def test_gclouds_login_and_configuration_are_the_defaults(connect, lab, tmp_path):
    shutil.copy(lab.login_file(OWNER), tmp_path / "application_default_credentials.json")
    (tmp_path / "active_config").write_text("work\n")
    (tmp_path / "configurations").mkdir()
    (tmp_path / "configurations/config_work").write_text(
        f"[core]\nproject = {PROJECT}\n[compute]\nregion = us-central1\n"
    )
    unset = dict.fromkeys(["credentials", "project", "region", "zone", "bucket"])
    defaults = connect(**unset, environ={"CLOUDSDK_CONFIG": str(tmp_path)}).defaults()
    assert list(defaults) == ["project", "region", "zone", "key_name", "bucket"]
    assert [defaults[key] for key in ("project", "region", "zone")] == [PROJECT, "us-central1", "us-central1-a"]
    assert defaults["bucket"].startswith("monkeyfs-")


def test_the_region_follows_from_the_zone(connect):
    assert connect(region=None, zone="europe-west4-a").defaults()["region"] == "europe-west4"


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"zone": "us-central1-a"}, "not in the region"),
        ({"region": "us-east-1"}, "like us-east1"),
        ({"project": "My First Project"}, "id and not its name"),
        ({"bucket": "gs://mine"}, "only its name"),
        ({"network": "../firewalls"}, "name of a network"),
        ({"endpoint": "localhost:1"}, "not an endpoint"),
    ],
)
def test_a_bad_setting_is_refused_before_any_call(connect, lab, setting, complaint):
    with pytest.raises(UsageError, match=complaint):
        connect(**setting)
    assert lab.google.faults.calls == []


def test_a_key_that_is_not_the_accounts_is_denied(connect, lab, key, tmp_path):
    other = json.loads(lab.key_file(OWNER).read_text())
    (tmp_path / "key.json").write_text(json.dumps(key | {"private_key": other["private_key"]}))
    with pytest.raises(Denied, match=r"key\.json .*Invalid JWT Signature.*make a new key"):
        connect(credentials=str(tmp_path / "key.json")).instances()


def test_a_token_is_reused_until_google_turns_it_down(connect, lab):
    backend = connect()
    backend.instances(), backend.instances()
    assert len(lab.google.faults.made("token")) == 1
    lab.google.accounts.expire_tokens()
    assert backend.instances() == []
    assert len(lab.google.faults.made("token")) == 2


def test_silence_from_the_sign_in_service_is_not_a_refusal(connect, lab):
    lab.fail("token", "lost_reply", times=None)
    with pytest.raises(Unsure, match="sign-in"):
        connect().instances()


def test_a_netrc_does_not_replace_the_token(connect, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login anonymous password me@example.org\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert connect().instances() == []


def test_endpoints_follow_gclouds_overrides(tmp_path):
    environ = {
        "CLOUDSDK_CONFIG": str(tmp_path),
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": "https://compute.example.org/compute/v1/",
        "STORAGE_EMULATOR_HOST": "http://storage.example.org:9023",
    }
    assert Endpoints.of({}, environ) == Endpoints(
        compute="https://compute.example.org/compute/v1",
        billing="https://cloudbilling.googleapis.com/v1",
        container="https://container.googleapis.com/v1",
        sts="https://sts.googleapis.com/v1",
        storage="http://storage.example.org:9023",
        token=None,
    )


def test_a_missing_extra_names_its_install_command():
    load = "from monkey.providers.cloud.gcp import CLOUD; CLOUD.load(CLOUD.backend)"
    program = "import sys; sys.modules['requests'] = None; " + load
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'google-auth[requests]'" in result.stderr.splitlines()[-1]
