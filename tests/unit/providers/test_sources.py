import asyncio

import pytest

from monkey.common.errors import UsageError
from monkey.providers import sources
from monkey.providers.cloud import Cloud, Login
from monkey.providers.cloud.backend import Denied, NoLogin, Stored


class Reader:
    def __init__(self, bucket, login):
        if error := login.options.get("error"):
            raise error
        self.keys = login.options["keys"]

    def find(self, key):
        return Stored(key, "1") if key in self.keys else None

    def list(self, prefix):
        return (Stored(key, "1") for key in self.keys if key.startswith(prefix))


@pytest.fixture
def look_up(monkeypatch):
    monkeypatch.setattr(Cloud, "load", lambda *_: Reader)
    monkeypatch.setattr(sources, "_listings", {})
    return lambda url, *options: asyncio.run(sources.look_up(url, [Login(each, {}) for each in options]))


@pytest.mark.parametrize(
    ("url", "paths"),
    [
        ("s3://box", ["a/x", "a/y/z", "ab"]),
        ("s3://box/a", ["x", "y/z"]),
        ("s3://box/a/", ["x", "y/z"]),
        ("s3://box/ab", [""]),
    ],
)
def test_an_address_is_one_object_or_a_folder(look_up, url, paths):
    assert list(look_up(url, {"keys": ["a/", "a/x", "a/y/", "a/y/z", "ab"]}).objects) == paths


@pytest.mark.parametrize("keys", [["d/../x"], ["d//x"], ["d/x", "d/x/y"], ["d/" + "n" * 256]])
def test_a_key_that_cannot_be_a_file_is_named(look_up, keys):
    with pytest.raises(UsageError, match="cannot be a file's path") as raised:
        look_up("gs://box/d", {"keys": keys})
    assert keys[-1] in str(raised.value)


def test_a_huge_folder_is_refused_without_being_read_to_its_end(look_up):
    keys = (f"d/{number}" for number in range(10**12))
    with pytest.raises(UsageError, match="over 20,000 objects"):
        look_up("gs://box/d/", {"keys": keys})


def test_the_first_login_that_can_read_is_used_and_else_the_first_refusal_is_told(look_up):
    none, refused = {"error": NoLogin("no login")}, {"error": Denied("it was refused")}
    assert look_up("gs://box/a", none, refused, {"keys": ["a"]}).objects
    with pytest.raises(UsageError, match="Cannot read gs://box/a: it was refused"):
        look_up("gs://box/a", none, refused, {"error": Denied("anonymous")})


@pytest.mark.parametrize("url", ["gs://", "gs:///key", "s3://a b/key", "gs://../key"])
def test_an_address_needs_a_bucket(look_up, url):
    with pytest.raises(UsageError, match="names no bucket"):
        look_up(url)
