import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from monkey.common.errors import UsageError
from monkey.providers.cloud.aws import key_file
from monkey.providers.cloud.backend import Denied, Unsure
from tests.lab.aws.users import FULL_ACCESS

pytestmark = pytest.mark.xdist_group("aws-backend")

ID, SECRET = "AKIAEXAMPLE", "+se/cret="
NEW = f"Access key ID,Secret access key\r\n{ID},{SECRET}\r\n"
OLD = f'User name,Password,Access key ID,Secret access key,Console login link\nme,"p,w",{ID},{SECRET},https://x/\n'


def read(tmp_path, content):
    (path := tmp_path / "key.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return key_file.read(str(path))


@pytest.mark.parametrize(
    "text",
    [
        NEW,
        f"\ufeff{NEW}",
        OLD,
        OLD.replace('"p,w"', "").replace("User name", "User Name").replace("key ID", "Key Id"),
        NEW.replace(",", ";") + ";\r\n\r\n",
        NEW.replace(",", "\t").replace("\r\n", "\r"),
        f'\n"Secret access key", "Access key ID"\n"{SECRET}", {ID} \n,\n',
        f"AWSAccessKeyId={ID}\r\nAWSSecretKey={SECRET}",
    ],
)
def test_key_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == key_file.Key(ID, SECRET)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "has no 'Access key ID'"),
        (f"User name,Password,Console sign-in URL\nme,{SECRET},https://x/\n", "has no 'Access key ID'"),
        (f"{ID},{SECRET}\n", "has no 'Access key ID'"),
        (f"{NEW}AKIAOTHER,other\n", "has 2 access keys"),
        (NEW.replace(SECRET, "#NAME?"), "'Secret access key' .* is missing or damaged"),
        (NEW.replace(f",{SECRET}", ""), "'Secret access key' .* is missing or damaged"),
        (NEW.encode("utf-16"), "not UTF-8"),
        (f"[default]\naws_secret_access_key = {SECRET}\n", "name one with `profile`"),
        (NEW * 9999, "too large"),
    ],
    ids=range(9),
)
def test_a_bad_key_file_is_explained_and_never_quoted(tmp_path, content, words):
    with pytest.raises(UsageError, match=words) as raised:
        read(tmp_path, content)
    assert SECRET not in str(raised.value)


def test_a_missing_extra_names_its_install_command():
    load = "from monkey.providers.cloud.aws import CLOUD; CLOUD.load(CLOUD.backend)"
    code = "import sys; sys.modules['botocore'] = None; " + load
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert said.endswith("UsageError: AWS needs an extra: pip install 'monkey-runner[aws]'\n")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"credentials": "/no/such.csv"}, "Cannot read the AWS key file /no/such.csv"),
        ({"profile": "work"}, "`credentials` or `profile`, not both"),
        ({"profile": "work", "credentials": None}, r"\(work\) could not be found"),
        ({"region": "us-east1"}, "not an AWS region .*us-east-1"),
        ({"zone": "us-west-2a"}, "not in the region us-east-1"),
        ({"bucket": "My_Bucket"}, "no name for a bucket"),
    ],
)
def test_bad_settings_are_refused_before_any_call(lab, connect, options, words):
    with pytest.raises(UsageError, match=words):
        connect(**options)
    assert lab.ec2.calls == []


def test_the_users_shell_counts_and_the_cores_own_does_not(lab, connect, monkeypatch):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "PROFILE", "DEFAULT_REGION", "ENDPOINT_URL"):
        monkeypatch.setenv(f"AWS_{name}", "stale")
    shell = lab.user.environ | {"AWS_REGION": "eu-west-1", "AWS_ENDPOINT_URL_EC2": lab.settings["endpoint"]}
    asked = connect(environ=shell, credentials=None, region=None, endpoint=None).defaults()
    assert list(asked) == ["region", "zone", "key_name", "bucket"]
    assert (asked["region"], asked["zone"]) == ("eu-west-1", "eu-west-1a")
    assert connect(environ=shell, region=None, zone="us-west-2b").defaults()["region"] == "us-west-2"
    with pytest.raises(Denied, match="there are no AWS credentials"):
        connect(credentials=None).defaults()


def test_a_profile_gives_the_key_the_region_and_the_endpoint(lab, connect, tmp_path):
    settings = {"region": "us-west-2", "endpoint_url": lab.settings["endpoint"], **lab.user.environ}
    (config := tmp_path / "config").write_text(
        "[profile work]\n" + "".join(f"{name.lower()} = {value}\n" for name, value in settings.items())
    )
    shell = {"AWS_CONFIG_FILE": str(config), "AWS_ACCESS_KEY_ID": "other", "AWS_SECRET_ACCESS_KEY": "other"}
    backend = connect(environ=shell, profile="work", credentials=None, region=None, endpoint=None)
    assert backend.defaults()["zone"] == "us-west-2a"


def test_a_wrong_secret_and_a_silent_endpoint_are_told_apart(lab, connect):
    with pytest.raises(Denied, match=r"AuthFailure.*the key is active"):
        connect(environ=lab.user.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}, credentials=None).instances()
    lab.fail("list", "lost_reply", times=None)
    with pytest.raises(Unsure, match="did not answer DescribeInstances"):
        connect(environ={"AWS_PROFILE": "ignored, with a key file"}).instances()


def test_a_pass_lasts_no_longer_than_its_credentials(lab, connect, backend):
    def hours(backend):
        return round((backend.bucket.upload("p/").expires_at - time.time()) / 3600, 1)

    temporary = lab.add_user(FULL_ACCESS).environ
    expiry = {"AWS_CREDENTIAL_EXPIRATION": (datetime.now(UTC) + timedelta(hours=3)).isoformat()}
    assert hours(backend) == 7 * 24
    assert hours(connect(environ=temporary, credentials=None)) == 1
    assert hours(connect(environ=temporary | expiry, credentials=None)) == 3
    with pytest.raises(Denied, match="have expired; log in to AWS again"):
        hours(connect(environ=temporary | {"AWS_CREDENTIAL_EXPIRATION": "2020-01-01T00:00:00Z"}, credentials=None))
