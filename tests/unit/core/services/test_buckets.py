"""Whose credentials are tried on a job's data."""

from types import SimpleNamespace as Stub

from monkey.core.services.buckets import _logins
from monkey.core.store.secrets import Confidential
from monkey.providers.cloud import Login

KEY = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
ANYONE, THE_CORES = Login({}, {}, anonymous=True), Login({"profile": "lab"}, {})
REGISTRY = Stub(provisioners=lambda: {"sky": Stub(login=lambda: THE_CORES)}, get=lambda _: Stub(spec=Stub(type="aws")))


def test_a_user_of_a_shared_core_has_only_a_whole_key_of_their_own():
    files = {"AWS_PROFILE": "lab", "AWS_CONFIG_FILE": "config", "GOOGLE_APPLICATION_CREDENTIALS": "key.json"}
    assert _logins(REGISTRY, "aws", Confidential(KEY | files, trusted=False)) == [Login({}, KEY), ANYONE]
    assert _logins(REGISTRY, "aws", Confidential(KEY | {"AWS_ACCESS_KEY_ID": ""}, trusted=False)) == [ANYONE]
    assert _logins(REGISTRY, "gcp", Confidential(KEY | files, trusted=False)) == [ANYONE]


def test_an_admin_elsewhere_has_their_secrets_and_then_the_cores_account():
    assert _logins(REGISTRY, "aws", Confidential(KEY))[:2] == [Login({}, KEY), THE_CORES]
