import os
import time
from urllib.parse import quote

import pytest
import requests

from monkey.providers.cloud.gcp import access
from monkey.providers.cloud.gcp.credentials import find
from tests.lab.gcp import COMPUTE_AND_STORAGE
from tests.lab.gcp.lab import BUCKET

pytestmark = pytest.mark.xdist_group("gcp-api")

AWKWARD = "runs/a b+c%20?#é~&=.bin"


@pytest.fixture(params=["key", "login"])
def bucket(request, gcp, connect, lab):
    """As an account with rights to Compute and Storage alone."""
    login = request.param == "login"
    return (connect(credentials=str(lab.login_file(COMPUTE_AND_STORAGE))) if login else gcp).bucket


def send(upload, key, data):
    if upload.fields:
        return requests.post(upload.url, data={"key": key, **upload.fields}, files={"file": data})
    return requests.put(f"{upload.url}/{quote(key)}", data=data, headers=upload.headers)


def test_objects_come_back_whole_or_in_part(gcp):
    data = os.urandom(100_000)
    gcp.bucket.put(AWKWARD, b"old"), gcp.bucket.put(AWKWARD, data), gcp.bucket.put("empty", b"")
    assert gcp.bucket.get(AWKWARD) == data
    assert gcp.bucket.get(AWKWARD, (10, 20)) == data[10:20]
    assert gcp.bucket.get(AWKWARD, (99_990, 200_000)) == data[99_990:]
    assert gcp.bucket.get(AWKWARD, (5, 5)) == gcp.bucket.get(AWKWARD, (100_000, 200_000)) == b""
    assert gcp.bucket.get("empty") == b""
    assert gcp.bucket.get("absent") is gcp.bucket.get("absent", (5, 5)) is None


def test_many_objects_are_listed_and_deleted(gcp, lab):
    keys = [f"many/{number:03}" for number in range(25)]
    for key in [*keys, "kept"]:
        lab.put(BUCKET, key, b"12")
    assert list(gcp.bucket.list("many/")) == [(key, 2) for key in keys]
    gcp.bucket.delete([*keys, "absent"])
    assert lab.objects() == {"kept": 2}


def test_a_passing_fault_is_ridden_out(gcp, lab):
    lab.google.faults.refuse("storage.objects.insert", 429, "rateLimitExceeded")
    lab.fail("storage.objects.insert", "lost_reply")
    gcp.bucket.put("a", b"1")
    assert (lab.objects(), lab.google.faults.pending) == ({"a": 1}, [])


def test_a_download_reads_one_object_and_does_nothing_else(bucket, lab):
    bucket.put(AWKWARD, b"0123456789"), bucket.put("other", b"secret")
    pass_ = bucket.download(AWKWARD)
    assert requests.get(pass_.url, headers=pass_.headers | {"Range": "bytes=2-4"}).content == b"234"
    assert requests.get(pass_.url.replace(quote(AWKWARD), "other"), headers=pass_.headers).status_code == 403
    assert requests.put(pass_.url, b"spoilt", headers=pass_.headers).status_code == 403
    assert requests.get(pass_.url.partition("?")[0]).status_code == 401


def test_an_upload_writes_under_its_prefix_and_nowhere_else(bucket, lab):
    lab.put("another", "runs/x", b"kept")
    pass_ = bucket.upload("runs/")
    assert send(pass_, AWKWARD, b"first").ok
    assert send(pass_, AWKWARD, b"\r\nsecond\r\n").ok
    assert not send(pass_, "packs/x", b"spoilt").ok
    elsewhere = type(pass_)(pass_.url.replace(BUCKET, "another"), pass_.fields, pass_.expires_at, pass_.headers)
    assert not send(elsewhere, "runs/x", b"spoilt").ok
    machines = f"{lab.endpoint}/compute/v1/projects/{lab.settings['project']}/aggregated/instances"
    assert requests.get(machines, headers=pass_.headers).status_code in (401, 403)
    assert (lab.objects(), lab.objects("another")) == ({AWKWARD: 10}, {"runs/x": 4})


def test_an_upload_says_truly_how_long_it_lasts(bucket):
    pass_ = bucket.upload("runs/")
    assert pass_.expires_at - time.time() == pytest.approx(7 * 86400 if pass_.fields else 3600, abs=60)


def test_old_signatures_lapse(gcp, lab):
    credentials = find(lab.settings["credentials"], {}).credentials
    old = access.Signatures(credentials, lab.settings["storage_endpoint"], BUCKET, lambda: time.time() - 7 * 86400 - 5)
    gcp.bucket.put("a", b"1")
    assert "expired" in requests.get(old.download("a").url).text
    assert "expired" in send(old.upload(""), "a", b"2").text


def test_a_signed_url_is_the_one_that_googles_library_makes(lab):
    from google.cloud.storage._signing import generate_signed_url_v4

    credentials, endpoint = find(lab.settings["credentials"], {}).credentials, "https://storage.googleapis.com"
    ours = access.Signatures(credentials, endpoint, BUCKET, lambda: 86400).download(AWKWARD, lasting=600)
    path = f"/{BUCKET}/{quote(AWKWARD, safe='/~')}"
    assert ours.url == generate_signed_url_v4(credentials, path, 600, endpoint, _request_timestamp="19700102T000000Z")
